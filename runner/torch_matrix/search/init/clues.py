"""What a repository says about its environment outside its lists of requirements."""

import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from torch_matrix.diagnosis.readers import read_facts
from torch_matrix.diagnosis.text import Paste
from torch_matrix.search.init.choice import Want
from torch_matrix.util.versions import numbers

_DOCUMENT = re.compile(r"(?i)(readme|install(ation)?|dockerfile)(\.(md|rst|txt))?")
_PIP_INSTALL = re.compile(r"\bpip3? install ([^`&;|#\n]*)")
#: What follows or precedes a version that is only the least one.
_OR_LATER = r"(?:>=?|≥|at least) ?v?{0}|{0}[\d.]*\)? ?(?:\+(?!c)|or (?:later|newer|higher|above))"


@dataclass(frozen=True)
class Stated:
    """A version that a README names."""

    version: str
    place: str


class Documents:
    """A project's README, its instructions for installing and its Dockerfile, in that order."""

    def __init__(self, folder: Path) -> None:
        paths = sorted(folder.iterdir(), key=lambda path: path.name.lower(), reverse=True)
        self._texts = {
            path.name: path.read_text("utf-8-sig", "replace")
            for path in paths
            if _DOCUMENT.fullmatch(path.name) and path.is_file()
        }
        self._facts = {name: read_facts(Paste(text)) for name, text in self._texts.items()}

    def version_of(self, name: str) -> Stated | None:
        """Return the version of torch or Python to use. `1.0 or later` names none."""
        for file, facts in self._facts.items():
            for fact in facts.all(name):
                series = re.escape(".".join(fact.value.split(".")[:2]))
                if numbers(fact.value) and not re.search(_OR_LATER.format(series), fact.line.lower):
                    return Stated(fact.value, f"{file}:{fact.line.number}")
        return None

    def pin_of(self, package: str) -> Stated | None:
        """Return the version that a sentence such as "we use `timm==0.3.2`" names."""
        pattern = rf"(?i)(?<![\w-]){package.replace('-', '[-_]')} ?== ?(\d+(?:\.\d+)+)"
        for file, text in self._texts.items():
            if found := re.search(pattern, text):
                line = text.count("\n", 0, found.start()) + 1
                return Stated(found[1], f"{file}:{line}")
        return None

    def packages(self) -> Iterator[Want]:
        """Yield what the reader is told to `pip install`."""
        for file, text in self._texts.items():
            for number, line in enumerate(text.splitlines(), 1):
                for word in " ".join(_PIP_INSTALL.findall(line)).split():
                    with suppress(InvalidRequirement):
                        if not (parsed := Requirement(word.strip("'\""))).url:
                            yield Want(str(parsed), f"{file}:{number}")


def last_change(folder: Path, files: Collection[str]) -> date | None:
    """Return the day on which these files last changed: by git, or else by their own times.

    A repository's last commit may be years later, and touch only its README.
    """
    names = [name for name in files if (folder / name).is_file()]
    if not names:
        return None
    command = ["git", "--literal-pathspecs", "log", "-1", "--format=%as", "--", *names]
    with suppress(OSError, ValueError):  # No git, no repository, or no commit of these.
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        return date.fromisoformat(said.stdout.strip())
    return date.fromtimestamp(max((folder / name).stat().st_mtime for name in names))
