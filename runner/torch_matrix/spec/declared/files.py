"""Finds the files in which a project may say what it needs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.conda_file import is_conda_list
from torch_matrix.spec.declared.formats import is_dockerfile
from torch_matrix.spec.document import read_text

TEST_NAMES = ("test", "tests", "testing", "unittest", "unittests", "unit-tests", "pytest")
_SAYS_REQUIREMENTS = frozenset({"requirements", "requirement", "requires", "reqs"})
#: Where the files of environments are kept, besides the top of the project.
_ENVIRONMENT_FOLDERS = re.compile(
    r"(?i)\.?(docker(files?)?|containers?|conda([_-]?envs?)?|env(ironment)?s?|requirements|setup"
    r"|install(ation)?|ci|scripts|tools)"
)
_OTHER_PURPOSE = re.compile(
    r"(?i)(?<![a-z])(win(dows)?|mac(os)?|osx|docs?|rocm|arm|jetson)(?![a-z])"
)


@dataclass(frozen=True)
class ProjectFiles:
    """Paths from the project's folder. Each list has the likeliest first."""

    #: Requirements files by what they are for, such as `tests`. The plain one is under "".
    lists: dict[str, str]
    conda: list[str]
    dockerfiles: list[str]


def find_files(folder: Path) -> ProjectFiles:
    names = [
        os.path.normpath(f"{inner}/{name}")
        for inner in [".", *filter(_ENVIRONMENT_FOLDERS.fullmatch, _entries(folder))]
        for name in _entries(folder / inner)
        if os.path.isfile(folder / inner / name)
    ]
    conda = sorted((name for name in names if _is_conda_file(folder / name)), key=_rank)
    lists = {purpose: name for purpose, name in _lists(folder).items() if name not in conda}
    return ProjectFiles(lists, conda, sorted(filter(is_dockerfile, names), key=_rank))


def _entries(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.is_dir() and os.access(folder, os.R_OK) else []


def _rank(name: str) -> tuple[bool, bool, bool, int]:
    is_usual = Path(name).stem in ("environment", "Dockerfile")
    return bool(_OTHER_PURPOSE.search(name)), "/" in name, not is_usual, len(name)


def _is_conda_file(path: Path) -> bool:
    """Tell a conda file by its contents: a list of `dependencies`, of which one is plain text."""
    try:
        if path.suffix not in (".yml", ".yaml"):
            return is_conda_list(path)
        text = "\n".join(read_text(path).splitlines())
    except InputError:
        return path.stem == "environment"
    listed = re.search(r"(?ms)^dependencies *:(.*?)(?=^\w|\Z)", text)
    has_package = listed and re.search(
        r"(?m)^ *- +[^\s:]+(?:::\S+)?(?:\s|$)|\[ *[\w'\"]", listed[1]
    )
    return bool(has_package) or (path.stem == "environment" and not text.strip())


def _lists(folder: Path) -> dict[str, str]:
    """`requirements/_tests.txt`, `tests/requirements.txt` and `tests-requirements.in` are alike."""
    folders = ["", *sorted(_SAYS_REQUIREMENTS), *TEST_NAMES]
    found: dict[str, str] = {}
    for suffix in ("txt", "pip", "in"):  # A compiled list goes before its source.
        for path in (
            path for name in folders for path in sorted(folder.glob(f"./{name}/*.{suffix}"))
        ):
            name = path.relative_to(folder)
            words = re.findall(r"[a-z\d]+", str(name.with_suffix("")).lower())
            if _SAYS_REQUIREMENTS.intersection(words) and path.is_file():
                purpose = [word for word in words if word not in _SAYS_REQUIREMENTS]
                is_for_tests = set(purpose) <= set(TEST_NAMES)  # As `tests/requirements-test.txt`.
                found.setdefault("-".join(purpose[:1] if is_for_tests else purpose), str(name))
    return found
