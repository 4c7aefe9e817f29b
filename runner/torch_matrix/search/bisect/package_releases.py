"""The releases of any package, each laid over one environment."""

from collections.abc import Collection
from functools import cached_property

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from torch_matrix.analysis.wording import listed
from torch_matrix.build.index_pages import release_files
from torch_matrix.errors import InputError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.environment import Environment, Layer
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.util.versions import in_series
from torch_matrix.workspace import Workspace


class PackageReleases(Candidates):
    """Yanked ones, pre-releases and those for other Pythons are tried only as an end."""

    moves_packages = True

    def __init__(
        self, workspace: Workspace, package: str, good: str, bad: str, base: Environment
    ) -> None:
        self._workspace, self._base, self.package = workspace, base, _package_name(package)
        files = release_files(self.package, base, workspace.settings)
        if not files:
            raise InputError(
                f"--package: no index has a package named {package!r}",
                "Give the name that `pip install` takes. PIP_INDEX_URL sets the index.",
            )
        usable = {
            file.version
            for file in files
            if not file.is_yanked and not file.version.is_prerelease
            if not base.python or file.suits(f"{base.python}.99")
        }
        every = {file.version for file in files}
        ends = [self._end("--good", good, every, usable), self._end("--bad", bad, every, usable)]
        chosen = {*ends, *(version for version in usable if min(ends) < version < max(ends))}
        super().__init__([str(version) for version in sorted(chosen)], str(ends[0]), base.backend)

    def _end(
        self, flag: str, text: str, every: Collection[Version], usable: Collection[Version]
    ) -> Version:
        """Return the release that a flag names. `4.40` stands for the newest 4.40.x."""
        if text == "latest":
            return max(usable or every)
        if text == "lowest":
            return self._workspace.open_axes.lowest_release(self.package, self._base)
        try:
            wanted = Version(text)
        except InvalidVersion:
            raise InputError(
                f"{flag}: {text!r} is not a version", "Write it like 4.40.2."
            ) from None
        for found in (
            [version for version in every if str(version) == str(wanted)],
            [version for version in usable if in_series(str(version), str(wanted))],
            [version for version in every if version == wanted],
        ):
            if found:
                return max(found)
        near = [
            *sorted(v for v in every if v < wanted)[-1:],
            *sorted(v for v in every if v > wanted)[:1],
        ]
        raise InputError(
            f"{flag}: {self.package} has no release {text}",
            f"Give another, such as {listed(list(map(str, near)), 'or')}.",
        )

    @cached_property
    def _base_has_it(self) -> bool:
        return self.package in installed_in(self._workspace, self._base).packages

    def _make_environment(self, name: str) -> Environment:
        # Where the environment lacks the package, the good end brings what all releases need.
        under = self._base
        if name != self.names[0] and not self._base_has_it:
            under = self.environment(self.names[0])
        return under.with_layer(f"{self.package}{name}", Layer((self.pin(name),)))


def _package_name(text: str) -> str:
    try:
        name = canonicalize_name(text, validate=True)
    except InvalidName:
        raise InputError(
            f"--package: {text!r} is not a package's name", "Its versions go to --good and --bad."
        ) from None
    if is_part_of_torch(name):
        raise InputError(
            f"--package: each release of {name} belongs to one torch",
            "Leave --package out: a bisect of torch moves it along.",
        )
    return name
