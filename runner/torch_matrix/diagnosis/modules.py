"""Says which package gives a module, from modules.yaml. It never goes by the name alone."""

from functools import cache

from torch_matrix.diagnosis.known_packages import read_table


@cache
def _table() -> dict[str, list[str]]:
    rows = read_table("modules.yaml")
    return {name: [name.replace("_", "-")] for name in rows["same"]} | dict(rows["other"])


def packages_for(name: str) -> list[str]:
    """Return the packages that give a dotted name, the usual one first; none if it is not known."""
    parts = name.lower().split(".")
    starts = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next((_table()[start] for start in starts if start in _table()), [])


def is_known_package(package: str) -> bool:
    return any(package in packages for packages in _table().values())


def why_not_on_index(name: str) -> str:
    """Return where a module or a package comes from, if the index's of that name is not it."""
    return str(read_table("modules.yaml")["elsewhere"].get(name.lower().replace("-", "_"), ""))


def proper_name(package: str) -> str:
    """Return `scikit-learn` for `sklearn`, and any other name as it is."""
    return str(read_table("modules.yaml")["misnamed"].get(package, package))
