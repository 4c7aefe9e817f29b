"""A matrix opened on this site. Every command that plans or runs cells does it through here."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from torch_matrix import catalog
from torch_matrix.backends.room import room_of
from torch_matrix.build.nightly import newest_nightly
from torch_matrix.build.releases import releases_for
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.executors.base import Order, executor_for
from torch_matrix.executors.cell_runner import CellRunner
from torch_matrix.executors.hosts import Host, gpus_by_backend, hosts_for_search
from torch_matrix.executors.leased_runners import cell_runners
from torch_matrix.executors.sessions import Sessions
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column
from torch_matrix.model.environment import Environment, Interpreter
from torch_matrix.model.result import Run
from torch_matrix.plan.cells import NO_CASES, Plan, Selection, make_plan, select_environments
from torch_matrix.plan.columns import GpuChoice
from torch_matrix.plan.entry_options import package_levels, with_options
from torch_matrix.plan.exclude import globbed
from torch_matrix.plan.expand import expand, expand_file
from torch_matrix.plan.fit_packages import with_packages
from torch_matrix.plan.open_axes import OpenAxes
from torch_matrix.plan.shards import Shard
from torch_matrix.report.merge import merge
from torch_matrix.runs.before_building import drop_conflicts, notes_on_wheels
from torch_matrix.runs.preview import preview
from torch_matrix.runs.recorder import Recorder
from torch_matrix.runs.steps import CELL_STEPS, CellRun, Step, attempt_cells
from torch_matrix.runs.tally import Tally
from torch_matrix.settings import load_settings
from torch_matrix.spec.case_paths import folders_left_out
from torch_matrix.spec.cases import find_cases
from torch_matrix.spec.declared.formats import is_environment_file, split_extras
from torch_matrix.spec.matrix_file import Entry, Spec, default_file, empty_spec, read_spec
from torch_matrix.starter import SiteLookups
from torch_matrix.store.folder import PAGE, read_run
from torch_matrix.store.writer import DryStore, Store
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Options, Progress
from torch_matrix.util.files import show_size
from torch_matrix.util.logs import log_commands
from torch_matrix.util.versions import package_name

_RESUMING = (
    "Resuming an interrupted run. If data outside the project has changed since, give --rerun."
)


class Workspace:
    """Plans and runs cells. Until it is closed, its agents stay warm and its folders locked."""

    def __init__(
        self,
        file: Path | Spec | None,
        out: Path | None = None,
        progress: Progress | None = None,
        default_backend: str = "",
    ) -> None:
        """Without `file`, use the matrix file of the current folder if there is one."""
        log_commands()
        file = file or default_file()
        self.settings = load_settings()
        self.spec = read_spec(file) if isinstance(file, Path) else file or empty_spec()
        self.out = out or self.spec.document.path.parent / "reports"
        self.progress = progress or Progress()
        self._sessions = Sessions()
        self.executor = executor_for(self.spec, self.settings, self._sessions, default_backend)
        self.site = self.executor.site
        backends = [name for _, entry in self.spec.entries for name in entry.backend or ("",)]
        self.spec = replace(self.spec, lookups=SiteLookups(backends, self.progress, self.site))
        rows = self.spec.file.catalog
        self.catalog = catalog.load(self.spec.path(rows) if rows else None, self.site.platform())
        find_nightly = partial(newest_nightly, self.settings, self.progress.note)
        self.open_axes = OpenAxes(self.spec, self.catalog, partial(releases_for, self.settings))
        self.expansion = expand(
            self.spec, self.catalog, self.site.default_backend, find_nightly, self.open_axes
        )
        self.expansion.environments = [self._with_tools(e) for e in self.expansion.environments]
        #: Set by `plan` or `choose_hosts`, with only the GPUs that were asked for.
        self.hosts: list[Host] = []
        self._found_hosts: list[Host] = []
        self._open_folders = ExitStack()
        self._stores: dict[str, Store] = {}
        self._recorders: dict[tuple[str, Options], Recorder] = {}

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *exception: Any) -> None:
        try:
            self._sessions.close()
            self._leave_cache(trims=exception[0] is None)
        finally:
            self._open_folders.__exit__(*exception)

    def _leave_cache(self, trims: bool) -> None:
        """Let go of the environments, and bring the cache within its budget.

        The default budget spares what this run has used: the next would build it again.
        """
        if self.settings.cache_size is not None:
            self._release_environments()
        try:
            if trims and (freed := room_of(self.settings).trim()):
                size = show_size(freed)
                self.progress.note(f"Removed the least recently used {size} from the cache.")
        except OSError as error:  # The run's results stand.
            self.progress.note(f"Could not bring the cache within its budget: {error}")
        finally:
            self._release_environments()

    def _release_environments(self) -> None:
        for host in self._found_hosts:
            for backend in host.backends.values():
                backend.release()

    @cached_property
    def cases(self) -> list[Case]:
        return find_cases(self.spec) if self.spec.is_from_file or self.spec.file.cases else []

    def environment(self, pattern: str) -> Environment:
        """Return the one environment that a name or a glob stands for, or that a file makes."""
        is_listed = any(globbed(env.name, [pattern]) for env in self.expansion.environments)
        if not is_listed and is_environment_file(Path(pattern)):
            return self._made_from(pattern)
        if not self.spec.is_from_file and not self.expansion.environments:
            raise InputError(
                f"there is no matrix.yaml to find {pattern!r} in", "Name the matrix file with -f."
            )
        found = select_environments(self.expansion.environments, [pattern])
        if len(found) > 1:
            names = ", ".join(env.name for env in found[:10])
            raise InputError(
                f"{pattern!r} matches {len(found)} environments", f"Name one: {names}."
            )
        return found[0]

    def remade(self, env: Environment, **axes: str) -> Environment:
        """Return an environment that `environment` gave, with other values for some axes."""
        return self._with_tools(self.expansion.remakers[env.name](axes))

    def with_file_options(self, env: Environment) -> Environment:
        """Give an environment that the matrix file does not list what the file sets for all.

        One that matrix builds also gets the options under `matrix`, such as its requirements.
        """
        entry = Entry() if env.is_users_own else self.spec.main_entry
        options = with_options(self.spec, ("matrix",), entry.model_copy(update={"gpu": []}))
        env = replace(
            options, name=env.name, backend=env.backend, base=env.base, missing=env.missing
        )
        if isinstance(env.base, Interpreter):
            return replace(env, template=None)
        levels = package_levels(self.spec, ("matrix",), entry, {})
        return self._with_tools(with_packages(env, levels, {}))

    def plan(
        self, gpu: str, envs: Sequence[str] = (), cases: Sequence[str] = (), shard: str = ""
    ) -> Plan:
        """Find the hosts for the matrix's environments, and list the selected cells."""
        every_case = self.cases  # Faults in the files come before any wait for a host.
        part = Shard.parse(shard) if shard else None
        self._find_hosts({env.backend for env in self.expansion.environments})
        present = gpus_by_backend(self.hosts)
        selection = Selection(self._choose_gpus(gpu), envs, cases, part)
        plan = make_plan(self.spec, self.expansion, every_case, self.catalog, present, selection)
        drop_conflicts(plan, self.expansion.combinations, self.hosts, self.settings)
        plan.notes += notes_on_wheels(plan.selected, self.hosts, self.spec.lookups)
        plan.notes += folders_left_out(self.spec, [case.path for case in every_case])
        plan.notes += [str(error) for host in self.hosts for error in host.down.values()]
        plan.notes += [note for host in self.hosts for note in host.notes]
        return plan

    def choose_hosts(self, backends: Collection[str], gpu: str) -> list[Column]:
        """Find the hosts for a search's trials, and return the columns that every backend has."""
        self._find_hosts(backends)
        self.hosts, columns = hosts_for_search(self.hosts, backends, self._choose_gpus(gpu).cpu)
        return columns

    def preview(self, plan: Plan, options: Options) -> dict[str, Any]:
        """Return what a run of a plan would build, run and reuse."""
        options = self._on_these_hosts(options)
        recorder = Recorder(DryStore(self.out), self.settings, self.catalog, options)
        return preview(plan, self.hosts, recorder)

    def run(self, plan: Plan, options: Options, steps: Sequence[Step]) -> tuple[Run, Tally]:
        """Open the run folder, take the steps, and write the page. Return the whole table."""
        if not plan.cases:
            raise self.spec.document.error(("cases",), "there are no cases", NO_CASES)
        recorder = self.recorder("", options)
        file = str(self.spec.document.path) if self.spec.is_from_file else ""
        arguments = list(self.spec.arguments)
        recorder.store.begin(recorder.manifest(plan, file, arguments))
        for note in (*recorder.store.warnings, *plan.notes, *plan.notes_on_dropped()):
            self.progress.note(note)
        if recorder.store.resumed_since and not options.rerun:
            self.progress.note(_RESUMING)
        run = CellRun(plan.cells, self.hosts, recorder, self.progress, self.executor)
        try:
            for step in steps:
                step(run)
        except KeyboardInterrupt:
            self._write_page(recorder.store)
            raise
        return self._write_page(recorder.store), run.tally

    def run_cells(
        self, cells: Sequence[Cell], options: Options, folder: str = "", hosts: Sequence[Host] = ()
    ) -> Tally:
        """Run cells, or reuse their results, in the results folder or a `folder` within it."""
        recorder = self.recorder(folder, options)
        run = CellRun(cells, hosts or self.hosts, recorder, self.progress, self.executor)
        for step in CELL_STEPS:
            step(run)
        return run.tally

    def attempt(
        self,
        cells: Sequence[Cell],
        options: Options,
        on_outcome: Callable[[Cell, Outcome], None] = lambda cell, outcome: None,
    ) -> list[Outcome]:
        """Run cells and store nothing. That is not for an executor with a queue."""
        outcomes = {}

        def record(cell: Cell, outcome: Outcome, host: Host | None) -> None:
            outcome.discard_artifacts()
            outcomes[cell] = outcome
            on_outcome(cell, outcome)

        options, hosts = self._on_these_hosts(options), self.hosts
        order = Order(cells, hosts, options, self.progress, record, self.out, lambda cell: "")
        attempt_cells(order, self.settings, self.executor)
        return [outcomes[cell] for cell in cells]

    def cell_runners(self, cells: Sequence[Cell]) -> AbstractContextManager[list[CellRunner]]:
        """Return a way to run each cell with nothing stored. Each must have run once already."""
        return cell_runners(cells, self.hosts, self._sessions, self.progress)

    def refresh_page(self) -> None:
        """Write the results folder's page anew, if it has one and no run is writing to it."""
        if (self.out / PAGE).is_file():
            from torch_matrix.report.html import write_html

            with suppress(MatrixError):
                write_html(merge([read_run(self.store().folder)]), self.out / PAGE)

    def check_out(self) -> None:
        if self.out.is_file():
            raise InputError(f"{self.out} is a file", "Give --out a folder.")

    def store(self, folder: str = "") -> Store:
        """Return the results folder, or a `folder` within it, locked for writing."""
        if folder not in self._stores:
            self.check_out()
            self._stores[folder] = self._open_folders.enter_context(Store(self.out / folder))
        return self._stores[folder]

    def recorder(self, folder: str, options: Options) -> Recorder:
        """Return what stores outcomes in the results folder, or in a `folder` within it."""
        options = self._on_these_hosts(options)
        if (folder, options) not in self._recorders:
            recorder = Recorder(self.store(folder), self.settings, self.catalog, options)
            self._recorders[folder, options] = recorder
        return self._recorders[folder, options]

    def _find_hosts(self, backends: Collection[str]) -> None:
        self.hosts = self.executor.find_hosts(backends, self.catalog)
        self._found_hosts += self.hosts

    def _on_these_hosts(self, options: Options) -> Options:
        return replace(options, has_gpu_column=any(host.gpus for host in self.hosts))

    def _choose_gpus(self, text: str) -> GpuChoice:
        """Leave each host with only the GPUs that `--gpu` picks."""
        choice = GpuChoice.parse(text, self.catalog, [g for h in self.hosts for g in h.gpus])
        for host in self.hosts:
            host.gpus = [gpu for gpu in host.gpus if choice.takes(gpu)]
        return choice

    def _write_page(self, store: Store) -> Run:
        run = merge([store.run()])
        if store.page_is_stale():
            from torch_matrix.report.html import write_html

            write_html(run, store.folder / PAGE)
        return run

    def _made_from(self, file: str) -> Environment:
        if not Path(split_extras(file)[0]).is_file():
            names = ", ".join(env.name for env in self.expansion.environments[:10])
            remedy = f"The environments are {names}." if names else ""
            raise InputError(f"there is no file or environment {file!r}", remedy)
        found = expand_file(self.spec, Path(file), self.catalog, self.site.default_backend)
        self.expansion.remakers |= found.remakers
        for note in found.notes:
            self.progress.note(note)
        return self._with_tools(found.environments[0])

    def _with_tools(self, env: Environment) -> Environment:
        """Add what runs the cases, such as pytest, to an environment that matrix builds."""
        if env.is_users_own and not env.dockerfile:
            return env
        asked = env.packages.requirements
        listed = set(map(package_name, (*asked, *env.packages.locked)))
        return env.with_packages(
            requirements=(*asked, *(t for t in self._tools if t not in listed))
        )

    @cached_property
    def _tools(self) -> list[str]:
        try:
            return list(dict.fromkeys(tool for case in self.cases for tool in case.tools))
        except InputError:  # It is raised again by whatever needs the cases.
            return []
