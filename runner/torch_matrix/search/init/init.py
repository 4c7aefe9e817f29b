"""The steps of `matrix init -- COMMAND`."""

import time
from dataclasses import replace
from pathlib import Path

from torch_matrix.build.index_pages import read_page, release_files
from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Environment, Packages
from torch_matrix.search.init import files
from torch_matrix.search.init.answer import answer_of
from torch_matrix.search.init.bench import FOLDER, Bench
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.init.repository import Repository
from torch_matrix.search.init.result import InitResult
from torch_matrix.search.init.search import MOST_TRIES, Limits, Search
from torch_matrix.search.init.start import Given, Start
from torch_matrix.spec.declared import Declared, read_project
from torch_matrix.spec.declared.formats import read_packages, split_extras
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.matrix_file import Entry
from torch_matrix.starter import SiteLookups
from torch_matrix.util.text import counted, one_line
from torch_matrix.uv import Sources
from torch_matrix.workspace import Workspace

#: Two steps show that the weights of the first can be trained on. The third is for good measure.
USUAL_STEPS = 3
USUAL_TIMEOUT = 300.0


def find_environment(
    workspace: Workspace, entry: Entry, gpu: str, steps: int | None, budget: float
) -> InitResult:
    """Search for an environment for the workspace's one case. `entry` has what flags fix."""
    began, spec, progress = time.monotonic(), workspace.spec, workspace.progress
    folder, copies = spec.document.path.parent, workspace.out / FOLDER
    files.check_free(folder, copies)
    (case,) = workspace.cases
    backend = next(iter(entry.backend), "") or workspace.site.default_backend()
    runs_tests = "pytest" in case.tools or "unittest" in case.command

    lookups = SiteLookups(backend, progress)
    declared = read_project(spec.folder, case.command, lookups, with_tests=runs_tests)
    repository = Repository(declared, case.command)
    for line in repository.summary():
        progress.note(line)
    sources = _sources(declared, workspace)
    env = Environment("", backend, packages=Packages(links=sources.links, indexes=sources.indexes))
    releases = Releases(
        lambda name: release_files(name, env, workspace.settings), workspace.catalog.machine
    )
    bench = Bench(workspace, backend, gpu, releases, sources)

    torch, python = "".join(entry.torch), "".join(entry.python)
    given = Given(torch, python, spec.file.listed_packages, case.tools)
    start = Start(repository, given, workspace.catalog, releases)
    choice, reasons = start.first_choice()
    if runs_tests:
        choice = replace(choice, install=declared.install)
    steps = steps or (None if runs_tests else USUAL_STEPS)
    limits = Limits(budget, spec.file.timeout or USUAL_TIMEOUT, steps)
    for line in (*reasons, _budget(limits)):
        progress.note(line)

    search = Search(start, bench, limits, progress)
    best = search.run(choice)
    found = answer_of(search, best, time.monotonic() - began)
    texts = {
        files.MATRIX: files.matrix_text(found, best.resolved, spec, case, steps),
        files.PINS: files.pins_text(best.resolved, sources),
    }
    return replace(found, files=files.write_files(folder, copies, texts))


def _budget(limits: Limits) -> str:
    steps = f"{counted(limits.steps, 'step')} or " if limits.steps else ""
    return (
        f"Budget: {MOST_TRIES} tries or {limits.seconds:g} s, besides installing torch. "
        f"A try ends after {steps}{limits.timeout:g} s."
    )


def _sources(declared: Declared, workspace: Workspace) -> Sources:
    """Return the indexes and pages that the project's lists name, less those that are gone."""
    listed = Requirements()
    for name, extras in map(split_extras, declared.requirements):
        if Path(name).name != "setup.py" and name not in declared.unread:
            read_packages(declared.folder / name, extras, listed)

    def answers(page: str) -> bool:
        try:
            read_page(page, workspace.settings)
        except MatrixError as error:
            workspace.progress.note(f"Left out {page}: {one_line(error.message, 200)}")
            return False
        return True

    links = [link for link in listed.links if not link.endswith("/torch_stable.html")]
    indexes = [index for index in listed.indexes if answers(f"{index}/torch/")]
    return Sources(tuple(filter(answers, links)), tuple(indexes))
