"""From a pasted bug report, or a failed cell, to its likely cause.

text -> readers -> facts -> setup (with the catalogue) -> causes (with signatures) -> diagnosis
"""

from runner.diagnose.cells import Explanation, explain_cell

__all__ = ["Explanation", "explain_cell"]
