"""Proposes what to try after a failure. A repair that cures nothing is not kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torch_matrix.diagnosis.modules import is_known_package, packages_for, why_not_on_index
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.search.init import torch_choice
from torch_matrix.search.init.choice import Choice
from torch_matrix.search.init.failure import Failure
from torch_matrix.search.init.lifetimes import bound_for, requirement_against
from torch_matrix.search.init.pins import Resolved
from torch_matrix.search.init.start import Start
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import numbers, package_name

#: So many series back, and then forward, a package is moved when nothing says how far.
_BACK, _FORWARD = (1, 2, 4, 8, 16, 32), (1, 4)
_OF_AN_INTERFACE = re.compile(
    r"(Type|Attribute|Import|Syntax)Error|undefined symbol|binary incompat"
)
_ASSERTED = re.compile(r"""assert (\w+)\.__version__ *(==|[<>]=?) *["'](\d+(?:\.\d+)*)["']""")
_ADVISED = re.compile(r"pip3? install (?:-\S+ )*['\"`]?([\w-]+)")


@dataclass(frozen=True)
class Repairs:
    """The repairs for one failure in one environment."""

    start: Start
    resolved: Resolved
    failure: Failure

    @property
    def choice(self) -> Choice:
        return self.resolved.choice

    def known(self) -> Iterator[Choice]:
        """Yield the repairs that the error itself points to."""
        if self.failure.error.startswith("needs a GPU"):
            yield from self._cuda_on_cpu("since it asks for a GPU")
        yield from self._known_error()
        yield from self._asserted_version()
        yield from self._missing_modules()
        yield from self._own_code()
        yield from self._known_name()

    def guessed(self) -> Iterator[Choice]:
        """Yield the repairs that only a run can judge."""
        if self._may_want_a_gpu():
            yield from self._cuda_on_cpu(f"after {self._seen}")
        for package in self._suspects():
            yield from self._other_releases(package)
        yield from self._torch_of_the_day()

    @property
    def _seen(self) -> str:
        """Return the error in a few words, as the reason for a repair."""
        where = f" at {self.failure.location}" if self.failure.location else ""
        error = re.sub(r" \(/.*", "", self.failure.error.partition("\n")[0])
        return one_line(error, 120).removesuffix(".") + where

    def _known_error(self) -> Iterator[Choice]:
        if needs := requirement_against(self.failure.text):
            parsed = Requirement(needs)
            yield from self._within(parsed.name, str(parsed.specifier))

    def _asserted_version(self) -> Iterator[Choice]:
        found = _ASSERTED.search(self.failure.text)
        if found and (name := self._movable_package(found[1])):
            yield from self._within(name, found[2] + found[3])

    def _known_name(self) -> Iterator[Choice]:
        name = self.failure.missing_name
        for package, bounds in bound_for(name, self.start.catalog).items():
            user = self._package_of_frame() if package == "torch" else ""
            want = self.choice.want(user)
            # A layer costs less than a torch. But a release that is pinned is the one to keep.
            if user and not (want and "==" in want.requirement):
                yield from self._other_releases(user)
            yield from self._within(package, bounds)

    def _missing_modules(self) -> Iterator[Choice]:
        """Add the package of every module that was not found, or that the error says to install."""
        repository, choice, failure = self.start.repository, self.choice, self.failure
        names = [*failure.missing_modules]
        if "ImportError" in failure.error:
            advised = _ADVISED.findall(failure.error.lower())
            names += [name.replace("-", "_") for name in advised if is_known_package(name)]
        for name in names:
            module = name.partition(".")[0]
            if module == "google":  # A namespace. The line says which part of it is meant.
                name = "google.protobuf" if "protobuf" in failure.text else name
            place = self._package_of_frame() or repository.place_of(module) or failure.location
            want = repository.package_for(name, f"{place or 'the command'} imports {module}")
            if want is None or want.name == "torch" or repository.has_module(module):
                continue
            taken = {*self.resolved.pins, *dict(choice.left_out), *(w.name for w in choice.wants)}
            if not taken.intersection([want.name, *packages_for(name)]):
                choice = choice.wanting(want, f"Added {want.name}, since {want.origin}.")
        if choice != self.choice:
            yield choice

    def _own_code(self) -> Iterator[Choice]:
        """Make the project's own modules and programs available."""
        repository, choice = self.start.repository, self.choice
        modules = [name.partition(".")[0] for name in self.failure.missing_modules]
        own = [name for name in modules if repository.has_module(name)]
        if own and own[0] in self.failure.missing_modules and not choice.on_path:
            why = f"Put the project's folder on PYTHONPATH, since {own[0]} is its own."
            yield choice.repaired(why, on_path=True)
        lacks_own = repository.has_module(self.failure.missing_name.partition(".")[0])
        is_uninstalled = re.search(
            r"is not found|(Package|Distribution)NotFound", self.failure.error
        )
        install = repository.declared.install
        may_be_own = any(not packages_for(n) and not why_not_on_index(n) for n in modules)
        if install and not choice.install and (may_be_own or lacks_own or is_uninstalled):
            yield choice.repaired(f"Installed the project, after {self._seen}.", install=install)

    def _within(self, name: str, bounds: str) -> Iterator[Choice]:
        """Move a package, torch or Python to the nearest release within some bounds."""
        start, choice, allowed = self.start, self.choice, SpecifierSet(bounds)
        if name == "python":
            moved = start.with_torch(choice, choice.torch, bounds)
            if moved.python != choice.python and f"{moved.python}.99" in allowed:
                yield moved.repaired(f"Took Python {moved.python}, after {self._seen}.")
        elif name == "torch":
            fitting = list(allowed.filter(torch_choice.releases_of(start.catalog)))
            if fitting and choice.torch not in allowed:
                yield from self._with_torch(torch_choice.nearest_torch(fitting, choice.torch))
        elif not self._is_given(name):
            have = self.resolved.version(name)
            found = [r.version for r in start.releases.usable(name, choice.python, bounds)]
            if found and not (have and have in allowed):
                is_too_old = have and Version(have) < found[0]
                yield self._with_version(name, found[0] if is_too_old else found[-1])

    def _with_torch(self, torch: str) -> Iterator[Choice]:
        if not self.start.given.torch and torch != self.choice.torch:
            moved = self.start.with_torch(self.choice, torch)
            yield moved.repaired(f"Took torch {torch}, after {self._seen}.")

    def _with_version(self, name: str, version: Version) -> Choice:
        have, want = self.resolved.version(name), self.choice.want(name)
        old = f" in place of {have}" if have else ""
        if want and any(one.name == name and one.is_bounded for one in self.start.repository.wants):
            old += f" ({want.origin})"
        why = f"Took {name} {version}{old}, after {self._seen}."
        return self.choice.pinning(name, version, why, is_firm=True)

    def _is_given(self, name: str) -> bool:
        return any(
            package_name(t) == name and Requirement(t).specifier for t in self.start.given.packages
        )

    def _cuda_on_cpu(self, why: str) -> Iterator[Choice]:
        if not self.choice.cuda_on_cpu:
            yield self.choice.repaired(f"Sent its CUDA calls to the CPU, {why}.", cuda_on_cpu=True)

    def _may_want_a_gpu(self) -> bool:
        """Scripts ask for one in many ways, such as by dividing by the number of GPUs."""
        failure = self.failure
        if re.search(r"(?i)cuda|gpu|nccl|nvidia", failure.traceback + failure.error):
            return True
        return self.start.repository.reach.mentions("cuda") and not failure.is_in_import

    def _suspects(self) -> list[str]:
        """Return the package that lacks a name, and those in whose code the error arose."""
        failure = self.failure
        modules = [failure.missing_name.partition(".")[0]]
        has_only_a_module_missing = failure.missing_modules and not failure.missing_name
        if not has_only_a_module_missing and (
            failure.is_in_import or _OF_AN_INTERFACE.search(failure.error)
        ):
            modules += failure.libraries[:2] or self._called_modules()
        return list(dict.fromkeys(filter(None, map(self._movable_package, modules))))

    def _called_modules(self) -> list[str]:
        """Return the imported modules that the failing line names."""
        words = set(re.findall(r"\w+", "".join(f.source for f in self.failure.frames[-1:])))
        imports = self.start.repository.reach.imports
        return [one.module for one in imports if words & set(one.name.split("."))][:2]

    def _package_of_frame(self) -> str:
        """Return the package whose own code failed, unless that is torch's or the user's."""
        frames = [frame for frame in self.failure.frames if frame.module or frame.is_users]
        return self._movable_package(frames[-1].module) if frames else ""

    def _movable_package(self, module: str) -> str:
        names = [*packages_for(module), module.lower().replace("_", "-")]
        name = next((name for name in names if self.resolved.version(name)), "")
        return "" if is_part_of_torch(name) or self._is_given(name) else name

    def _other_releases(self, name: str) -> Iterator[Choice]:
        have = Version(self.resolved.version(name))
        usable = self.start.releases.usable(name, self.choice.python)
        usable = [release for release in usable if release.has_wheel] or usable
        last_of_series = {numbers(str(r.version))[:2]: r.version for r in usable}
        if len(last_of_series) < 3:
            last_of_series = {r.version.release: r.version for r in usable}
        older = [version for version in last_of_series.values() if version < have][::-1]
        newer = [version for version in last_of_series.values() if version > have]
        picks = [older[:step][-1] for step in _BACK if older]
        picks += [newer[:step][-1] for step in _FORWARD if newer]
        for version in dict.fromkeys(picks):
            yield self._with_version(name, version)

    def _torch_of_the_day(self) -> Iterator[Choice]:
        """A README is often older than the code, which then uses what its torch lacks."""
        lacking = self.failure.missing_name.partition(".")[0]
        is_torchs = is_part_of_torch(lacking) or re.search(
            r"'Tensor' object has no attribute|unexpected keyword", self.failure.error
        )
        if is_torchs:
            every = torch_choice.releases_of(self.start.catalog)
            yield from self._with_torch(
                torch_choice.torch_for_day(every, self.start.repository.day)
            )
