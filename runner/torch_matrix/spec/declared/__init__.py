"""The one reader of what projects declare.

`read_project` finds a folder's files and says what they come to. `formats.py` hands one file to the
reader of its format, which is also how `from` and `requirements` read theirs.
"""

from torch_matrix.spec.declared.lookups import Lookups
from torch_matrix.spec.declared.project import read_project
from torch_matrix.spec.declared.records import Declared, Dependency, OwnEnvironment

__all__ = ["Declared", "Dependency", "Lookups", "OwnEnvironment", "read_project"]
