"""Finds the likely cause of a pasted bug report, or of a failed cell.

text -> readers -> facts -> setup (with the catalogue) -> causes (with signatures) -> diagnosis
"""

from torch_matrix.diagnosis.cells import CellExplanation, explain_cell, release_explains

__all__ = ["CellExplanation", "explain_cell", "release_explains"]
