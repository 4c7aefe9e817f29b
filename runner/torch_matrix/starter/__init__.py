"""Makes the matrix of a project that has none: `init` writes it, and `run` uses it as it is."""

from torch_matrix.starter.lookups import SiteLookups
from torch_matrix.starter.spec_for import spec_for

__all__ = ["SiteLookups", "spec_for"]
