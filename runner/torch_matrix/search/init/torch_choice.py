"""Chooses a torch and a Python for code of a certain day."""

from collections.abc import Sequence
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet

from torch_matrix.catalog import Catalog, default_python
from torch_matrix.model.build import Build
from torch_matrix.util.versions import minor, numbers

#: The day on which the last patch of each series was uploaded. A later series counts as today's.
_TORCH_DAYS = {
    "1.2": "2019-08-08", "1.3": "2019-11-07", "1.4": "2020-01-15", "1.5": "2020-06-18",
    "1.6": "2020-07-28", "1.7": "2020-12-10", "1.8": "2021-03-25", "1.9": "2021-09-20",
    "1.10": "2022-01-27", "1.11": "2022-03-10", "1.12": "2022-08-05", "1.13": "2022-12-15",
    "2.0": "2023-05-08", "2.1": "2023-12-14", "2.2": "2024-03-27", "2.3": "2024-06-05",
    "2.4": "2024-09-04", "2.5": "2024-10-29", "2.6": "2025-01-29", "2.7": "2025-06-04",
    "2.8": "2025-08-06", "2.9": "2025-11-12", "2.10": "2026-01-21", "2.11": "2026-03-23",
    "2.12": "2026-06-17", "2.13": "2026-07-08", "2.14": "2026-09-30", "2.15": "2026-10-28",
}  # fmt: skip
#: The oldest torch on which steps are counted. An older one is taken only if it is pinned.
_OLDEST = (1, 3)


def day_of(torch: str) -> date:
    known = _TORCH_DAYS.get(minor(torch))
    return date.fromisoformat(known) if known else date.today()


def releases_of(catalog: Catalog) -> list[str]:
    """Return the releases that `pip install torch` can give here, the oldest first."""
    return [name for name in catalog.releases() if any(b.default for b in catalog.builds(name))]


def torch_for_day(allowed: Sequence[str], day: date | None) -> str:
    """Return the newest of some releases that was out on a day, else the oldest series's last."""
    allowed = [name for name in allowed if numbers(name) >= _OLDEST] or list(allowed)
    out = [name for name in allowed if day is None or day_of(name) <= day]
    return (out or [name for name in allowed if minor(name) == minor(allowed[0])])[-1]


def nearest_torch(allowed: Sequence[str], version: str) -> str:
    """Return that release, else the last of its series, else of the series nearest to it."""
    if version in allowed and numbers(version) >= _OLDEST:
        return version
    allowed = [name for name in allowed if numbers(name) >= _OLDEST] or list(allowed)
    later = [name for name in allowed if numbers(name)[:2] >= numbers(version)[:2]] or allowed[-1:]
    return [name for name in later if minor(name) == minor(later[0])][-1]


def packages_day(torch: str, day: date | None) -> date | None:
    """Return the day to take packages from. Those from before a torch do not know it."""
    later = max(day, day_of(torch) + timedelta(30)) if day else date.today()
    return later if later < date.today() else None


def pythons_for(build: Build, day: date | None, allowed: SpecifierSet, stated: str) -> list[str]:
    """Return the Pythons of a build, the likeliest first. `stated` is the project's own choice."""
    usual = default_python(build)
    found = [p for p in build.pythons if numbers(p) >= (3, 6) and not p.endswith("t")] or [usual]
    found = [p for p in found if f"{p}.0" in allowed or f"{p}.99" in allowed] or found

    def rank(python: str) -> tuple[bool, bool, bool, int]:
        # A Python comes out each October, and most packages have wheels by the next summer.
        number = numbers(python)[1]
        is_early = day is not None and day < date(2012 + number, 6, 1)
        return python != stated, is_early, python != usual, abs(number - numbers(usual)[1])

    return sorted(found, key=rank)
