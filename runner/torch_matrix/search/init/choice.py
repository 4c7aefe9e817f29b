"""What one try of the search asks for."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from packaging.requirements import Requirement

from torch_matrix.util.versions import package_name


@dataclass(frozen=True)
class Want:
    """A requirement, and who has it."""

    requirement: str
    #: Such as `requirements.txt:3`, or `train.py:4 imports cv2`.
    origin: str = field(compare=False)
    #: The user gave it on the command line, or a run showed it to be needed. It is never loosened.
    is_firm: bool = False

    @property
    def name(self) -> str:
        return package_name(self.requirement)

    @property
    def is_bounded(self) -> bool:
        parsed = Requirement(self.requirement)
        return bool(parsed.specifier or parsed.url)

    def with_versions(self, specifier: str) -> "Want":
        """Return the same package and extras, in other versions."""
        extras = ",".join(sorted(Requirement(self.requirement).extras))
        return replace(self, requirement=self.name + (f"[{extras}]" if extras else "") + specifier)


@dataclass(frozen=True)
class Choice:
    """An environment that is not resolved yet, and how the command is run in it."""

    torch: str
    python: str
    #: Open versions are those of this day. None stands for today.
    day: date | None = None
    wants: tuple[Want, ...] = ()
    #: Packages that may be newer than `day`.
    undated: frozenset[str] = frozenset()
    #: Packages that cannot be had, each with the reason.
    left_out: tuple[tuple[str, str], ...] = ()
    #: Pins of packages that can be built only beside torch.
    unbuilt: tuple[str, ...] = ()
    cuda_on_cpu: bool = False
    #: The project's folder is on PYTHONPATH.
    on_path: bool = False
    #: As the key `install`.
    install: str = ""
    #: What was changed since the start, and why, in order.
    repairs: tuple[str, ...] = field(default=(), compare=False)

    def want(self, name: str) -> Want | None:
        return next((want for want in self.wants if want.name == name), None)

    def repaired(self, why: str, **changes: Any) -> "Choice":
        return replace(self, repairs=(*self.repairs, why), **changes)

    def wanting(self, want: Want, why: str) -> "Choice":
        """Add a requirement, in place of any other for its package."""
        return self.repaired(why, wants=(*self._others(want.name), want))

    def pinning(self, name: str, version: object, why: str, is_firm: bool = False) -> "Choice":
        want = self.want(name) or Want(name, "")
        pinned = replace(want.with_versions(f"=={version}"), is_firm=is_firm)
        return self.wanting(pinned, why)

    def without(self, name: str, reason: str) -> "Choice":
        """Give up on a package. The reason continues its name."""
        origin = want.origin if (want := self.want(name)) else ""
        whose = f" ({origin})" if origin else ""
        return self.repaired(
            f"Left out {name}{whose}: {reason}.",
            wants=self._others(name),
            left_out=(*self.left_out, (name, reason)),
        )

    def _others(self, name: str) -> tuple[Want, ...]:
        return tuple(want for want in self.wants if want.name != name)
