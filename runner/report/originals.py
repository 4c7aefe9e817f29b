"""Makes a stored report, which is scrubbed, agree with the run folders that it is read with."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from runner.model.result import EnvironmentInfo, Result, Run, Scalar
from runner.report.document import finite
from runner.report.scrub import Scrubber, could_stand_for


class Originals:
    """Finds the text in run folders that a report's scrubbed text stands for."""

    def __init__(self, folders: Sequence[Run]) -> None:
        self._folders = folders
        self._scrubber = Scrubber()
        cells = [cell for run in folders for cell in run.cells]
        self._failures = {cell.place: cell for cell in cells if cell.signature or cell.message}
        self._signatures = self._by_scrubbed(cell.signature for cell in cells)
        self._warnings = self._by_scrubbed(text for run in folders for text in run.warnings)
        self._stacks = {key: stack for run in folders for key, stack in run.stacks.items()}
        published = self._scrubber.params(cells)
        self._params: dict[tuple[str, str], dict[str, Scalar]] = {}
        for cell in cells:
            for name, value in cell.params.items():
                shown = published[value] if isinstance(value, str) else finite(value)
                if isinstance(shown, str):
                    self._params.setdefault((cell.case, name), {})[shown] = value
        self._param = cache(self._find_param)

    def restore(self, report: Run) -> Run:
        """Return the report with the folders' own text wherever they have it."""
        return replace(
            report,
            cells=[self._cell(cell) for cell in report.cells],
            environments={n: self._environment(info) for n, info in report.environments.items()},
            stacks={key: self._stacks.get(key, stack) for key, stack in report.stacks.items()},
            warnings=[self._warnings.get(text, text) for text in report.warnings],
        )

    def _by_scrubbed(self, texts: Iterable[str]) -> dict[str, str]:
        return {self._scrubber.text(text): text for text in sorted(set(texts))}

    def _matches(self, published: str, original: str) -> bool:
        # The report's machine may not have hidden this user's name, so both are scrubbed here.
        return could_stand_for(self._scrubber.text(published), self._scrubber.text(original))

    def _find_param(self, case: str, name: str, shown: str) -> Scalar:
        known = self._params.get((case, name), {})
        if shown in known:
            return known[shown]
        fitting = [value for text, value in known.items() if self._matches(shown, text)]
        return fitting[0] if len(fitting) == 1 else shown

    def _cell(self, cell: Result) -> Result:
        params = {
            name: self._param(cell.case, name, value) if isinstance(value, str) else value
            for name, value in cell.params.items()
        }
        if params != cell.params:
            cell = replace(cell, params=params)
        if not cell.signature and not cell.message:
            return cell
        signature, message = self._signatures.get(cell.signature, cell.signature), cell.message
        if twin := self._failures.get(cell.place):
            if self._matches(cell.signature, twin.signature):
                signature = twin.signature
            if self._matches(message, twin.message):
                message = twin.message
        if (signature, message) == (cell.signature, cell.message):
            return cell
        return replace(cell, signature=signature, message=message)

    def _environment(self, info: EnvironmentInfo) -> EnvironmentInfo:
        for run in self._folders:
            own = run.environments.get(info.name)
            if own and self._matches(self._as_text(info), self._as_text(own)):
                return replace(info, settings=own.settings)
        return info

    def _as_text(self, info: EnvironmentInfo) -> str:
        return json.dumps(self._scrubber.data(info.settings), sort_keys=True, ensure_ascii=False)
