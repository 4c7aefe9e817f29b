"""Days, each with the requirements as they would have been resolved at its end."""

from datetime import date, datetime, timedelta, timezone

from torch_matrix.build.index_pages import ReleaseFile, release_files
from torch_matrix.errors import InputError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.environment import Environment, Interpreter, Layer
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisection import Boundary
from torch_matrix.util.versions import package_name
from torch_matrix.workspace import Workspace

_FIRST_DAY = date(2005, 1, 1)


class Days(Candidates):
    """torch and what belongs to it stay as the environment has them. Days are those of UTC."""

    noun = "day"
    moves_packages = True

    def __init__(self, workspace: Workspace, good: str, bad: str, base: Environment) -> None:
        self._workspace, self._base = workspace, base
        ends = [_day("--good", good), _day("--bad", bad)]
        count = (max(ends) - min(ends)).days + 1
        days = [str(min(ends) + timedelta(number)) for number in range(count)]
        super().__init__(days, str(ends[0]), base.backend)
        self._requirements = tuple(
            t for t in base.packages.requirements if not is_part_of_torch(package_name(t))
        )
        self._check_requirements()

    def _check_requirements(self) -> None:
        base = self._base
        if base.packages.locked:
            raise InputError(
                f"the versions of {base.name} are locked, and so are the same on every day",
                "Give --env pyproject.toml, or compare two lock files with `matrix diff`.",
            )
        if not self._requirements and not base.install:
            remedy = "Name them with --with, or under `requirements` in the matrix file."
            if isinstance(base.base, Interpreter):
                remedy = "Give --torch V, or --env with a file such as requirements.txt."
            raise InputError(f"{base.name} has no requirements to resolve as of a day", remedy)
        # Any package tells what an index gives, and a project's own are not known before its build.
        for name in [*map(package_name, self._requirements[:3])] or ["pip"]:
            files = self._files(name)
            if files and not any(file.uploaded for file in files):
                raise InputError(
                    f"the package index gives no upload times for {name}, and --date needs them",
                    "Point PIP_INDEX_URL at an index that does, or bisect with --package NAME.",
                )

    def _files(self, name: str) -> list[ReleaseFile]:
        return release_files(name, self._base, self._workspace.settings)

    def _make_environment(self, name: str) -> Environment:
        midnight = f"{date.fromisoformat(name) + timedelta(1)}T00:00:00Z"
        layer = Layer(self._requirements, is_whole=True, before=midnight)
        return self._base.with_layer(f"as-of-{name}", layer)

    def title(self, text: str) -> str:
        return f"the packages of {text}"

    def pin(self, name: str) -> str:
        return ""

    def to_blame(
        self, causes: list[str], versions: dict[str, str], boundary: Boundary
    ) -> list[str]:
        """Return the packages that came out on the day, without older ones that they brought."""
        if len(causes) < 2:
            return causes
        before, after = sorted([boundary.good, boundary.bad])

        def is_new(name: str) -> bool:
            files = (file for file in self._files(name) if str(file.version) == versions.get(name))
            return any(before < file.uploaded[:10] <= after for file in files)

        return list(filter(is_new, causes)) or causes


def _day(flag: str, text: str) -> date:
    today = datetime.now(timezone.utc).date()
    try:
        day = today if text == "today" else datetime.strptime(text, "%Y-%m-%d").date()
    except ValueError:
        raise InputError(f"{flag}: {text!r} is not a day", "Write it like 2025-03-31.") from None
    if not _FIRST_DAY <= day <= today + timedelta(1):  # In the east it is tomorrow already.
        raise InputError(f"{flag}: {day} is not a day from {_FIRST_DAY.year} to today")
    return day
