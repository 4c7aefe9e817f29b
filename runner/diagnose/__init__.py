"""Finds the likely cause of a pasted bug report, or of a failed cell.

text -> readers -> facts -> setup (with the catalogue) -> causes (with signatures) -> diagnosis
"""

from runner.diagnose.cells import Explanation, explain_cell

__all__ = ["Explanation", "explain_cell"]
