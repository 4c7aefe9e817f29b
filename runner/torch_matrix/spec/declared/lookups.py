"""The questions about a project that its files cannot answer."""

from collections.abc import Sequence
from pathlib import Path

from torch_matrix.errors import BuildError
from torch_matrix.spec.declared.records import Metadata


class Lookups:
    """Asks nobody. `starter.SiteLookups` asks build backends and package indexes."""

    def metadata(self, folder: Path) -> Metadata:
        """Return what a package's build backend says of it, or raise a MatrixError."""
        raise BuildError("its build backend was not asked")

    def without_wheels(self, requirements: Sequence[str], python: str) -> list[str]:
        """Return the requirements that have wheels for other Pythons, and none for this one."""
        return []

    def rules_out_torch(self, requirements: Sequence[str], torch: str, python: str) -> bool:
        """Return whether the requirements need another torch, through any of their own."""
        return False
