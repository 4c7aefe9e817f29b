"""The steps of `matrix upgrade`, in order."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch_matrix.catalog import GpuModel, judge, sm_name
from torch_matrix.catalog.checked_libraries import check_libraries
from torch_matrix.catalog.libraries import extensions_in
from torch_matrix.errors import InputError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import CPU, Column, Gpu
from torch_matrix.model.environment import Environment
from torch_matrix.report.upgrades import FOLDER
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.search.subjects import Chosen
from torch_matrix.search.trace.watched import Watched
from torch_matrix.search.upgrade import files, pins, target
from torch_matrix.search.upgrade.answer import Answer
from torch_matrix.search.upgrade.bench import open_bench
from torch_matrix.search.upgrade.causes import causes_outside_torch
from torch_matrix.search.upgrade.dependencies import Dependencies
from torch_matrix.search.upgrade.result import Stack, UpgradeResult
from torch_matrix.search.upgrade.unreached import unreached_in
from torch_matrix.search.upgrade.upgrade import Upgrade
from torch_matrix.store.writer import ignore_in_git
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import minor, release
from torch_matrix.workspace import Workspace


@dataclass(frozen=True)
class Goal:
    """Where to move: to an environment, to a release, or to whatever serves a GPU."""

    env: Environment | None = None
    torch: str = ""
    python: str = ""
    gpu: GpuModel | None = None
    driver: str = ""


@dataclass(frozen=True)
class _Installed:
    """An environment that is built, and what it holds."""

    env: Environment
    build: Build
    python: str
    versions: dict[str, str]
    #: The project's top-level names that are imported from its wheel, and not from its source.
    from_wheel: list[str]

    @property
    def stack(self) -> Stack:
        return Stack(self.build.torch, self.build.cuda, self.python)


def run_upgrade(
    workspace: Workspace, env: Environment, goal: Goal, chosen: Chosen, gpu: str
) -> UpgradeResult:
    """Choose and build the new side, find what breaks in it, and write the answer's files."""
    columns = workspace.choose_hosts({env.backend, (goal.env or env).backend}, gpu)
    column, device = _column_for(workspace, goal, columns)
    driver = goal.driver or (device.driver if device else "")
    env = _repeatable(env)
    old = _installed(workspace, env)
    new_env, reason, notes = goal.env and _repeatable(goal.env), "", []
    if new_env is None:
        build, reason = _target(workspace, old.build, goal, device, driver)
        if build is None:
            verdict = f"torch {old.build.label} {reason} already, so there is nothing to upgrade."
            return UpgradeResult(old.build.torch, old.stack, old.stack, verdict=verdict)
        made = _new_side(workspace, old, build, goal, driver)
        new_env, notes = made.env, made.notes
    new = _installed(workspace, new_env)
    result = UpgradeResult(new.build.torch, old.stack, new.stack, reason=reason, notes=notes)

    if not _can_use(workspace, new.build, device) and CPU in columns:
        column = CPU
    old_column = column if _can_use(workspace, old.build, device) else CPU
    cells = [Cell(old.env, old_column, *chosen), Cell(new.env, column, *chosen)]
    result.notes += _about_devices(cells, goal, device, old.build)
    names = [f"torch {side.build.torch}" for side in (old, new)]
    if names[0] == names[1]:
        names = [old.env.name, new.env.name]
    with open_bench(workspace, cells, names) as bench:
        releases = pins.releases_for(workspace, new.env)
        packages = Dependencies(old.versions, new.versions, new.python, releases, workspace.catalog)
        search = Upgrade(bench, packages)
        search.run()
        answer, last = Answer(search, bench), search.last
        if step := answer.parts_at:
            result.notes += causes_outside_torch(bench, last, step, [old.python, new.python])

    folder = workspace.out / FOLDER
    ignore_in_git(folder)
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    patch = answer.patch()
    result.patch, result.case = str(folder / files.PATCH) if patch else None, cells[0].label
    answer.fill(result)
    result.old = _as_it_ran(old, bench.old_run.theirs, cells[0])
    result.new = _as_it_ran(new, last.watched, cells[1])
    if bench.new.cell.cuda_on_cpu:
        result.notes.append("The script's CUDA calls went to the CPU.")
    result.notes += [
        f"{name} is imported from the built wheel, since the build renames or generates it. So its "
        "files count as not reached and are not patched, and their breaks are at the calling line."
        for name in new.from_wheel
    ]
    if arch := goal.gpu.arch if goal.gpu else column.arch:
        result.notes += _about_libraries(last.watched, arch, new.build)
    if last.plan.requirements:
        new = _installed(workspace, last.env)
    result.moved = _moved(old.versions, new.versions)
    result.statements_run, result.not_reached, result.unconfirmed = unreached_in(
        bench.sources, last.lines, *(side.versions | {"python": side.python} for side in (old, new))
    )
    files.write_files(result, patch, files.pins_text(new.versions, new.python, new.build), folder)
    return result


def _new_side(
    workspace: Workspace, old: _Installed, build: Build, goal: Goal, driver: str
) -> pins.NewSide:
    """Build the target. Many sites have only a mirror of PyPI, which lacks most CUDA variants."""
    try:
        python = goal.python or target.python_for(build, old.python)
        return pins.new_side(workspace, old.env, build, python)
    except pins.NoTorchError as error:
        gpu = None if goal.torch or build.default else goal.gpu
        other = gpu and target.on_default_index(workspace.catalog, build, gpu.arch, driver)
        if not other:
            raise
        note = (
            f"torch {build.label} is nearer, but could not be had: {one_line(error.message, 200)}"
        )
    workspace.progress.note(note)
    made = _new_side(workspace, old, other, goal, driver)
    return replace(made, notes=[note, *made.notes])


def _repeatable(env: Environment) -> Environment:
    """Give sets of strings one order in every process, as far as two Pythons hash alike."""
    return replace(env, variables={"PYTHONHASHSEED": "0"} | env.variables)


def _installed(workspace: Workspace, env: Environment) -> _Installed:
    if env.missing:
        raise InputError(f"{env.name}: {env.missing}")
    graph = installed_in(workspace, env)
    backend = next(h for h in workspace.hosts if h.can_reach(env.backend)).backends[env.backend]
    if backend.does_not_compile(env):
        graph = installed_in(workspace, replace(env, install=None))
    versions = {name: package.version for name, package in graph.packages.items()}
    if "torch" not in versions:
        remedy = "Name the old stack: --python PATH, --torch VERSION, or an environment."
        raise InputError(f"{env.interpreter or env.name} has no torch", remedy)
    build = env.build if env.installs_torch else workspace.catalog.find_build(versions["torch"])
    versions.pop(backend.project_of(env), None)
    build = build or Build(release(versions["torch"]), known=False)
    return _Installed(env, build, minor(graph.python), versions, backend.names_from_wheel(env))


def _column_for(
    workspace: Workspace, goal: Goal, columns: list[Column]
) -> tuple[Column, Gpu | None]:
    """Return the GPU that the goal is for, or any if it names none; else the CPU."""
    for column in columns:
        if column.is_gpu and (goal.gpu is None or goal.gpu.arch == column.arch):
            return column, next(g for host in workspace.hosts for g in host.gpus_of(column))
    return CPU, None


def _target(
    workspace: Workspace, old: Build, goal: Goal, device: Gpu | None, driver: str
) -> tuple[Build | None, str]:
    """Return the build to move to and why; or None, and what the old one has."""
    if goal.torch or goal.gpu is None:
        gpus = [(gpu.arch, driver) for gpu in [goal.gpu or device] if gpu]
        named = target.named_build(workspace.catalog, goal.torch, gpus)
        if goal.gpu:
            target.check_serves(workspace.catalog, named, goal.gpu, driver)
        return named, ""
    code = f"code for {sm_name(goal.gpu.arch)}"
    code += f" that driver {driver} runs" if driver else ""
    build = target.build_for_gpu(workspace.catalog, old, goal.gpu, driver)
    return build, f"the nearest with {code}" if build else f"has {code}"


def _can_use(workspace: Workspace, build: Build, device: Gpu | None) -> bool:
    verdict = device and judge(build, device.arch, device.driver, workspace.catalog).verdict
    return verdict in ("native", "unknown")


def _about_devices(cells: list[Cell], goal: Goal, device: Gpu | None, old: Build) -> list[str]:
    old_column, column = (cell.column for cell in cells)
    if column.is_gpu and not old_column.is_gpu:
        return [f"torch {old.torch} cannot use the {column.name}, so its side ran on the CPU."]
    if device and not column.is_gpu:
        return [f"The new torch cannot use the {device.name}, so both sides ran on the CPU."]
    if goal.gpu and not column.is_gpu:
        return [f"There is no {goal.gpu.name} here, so both sides ran on the CPU."]
    return []


def _about_libraries(run: Watched, arch: str, build: Build) -> list[str]:
    checked = check_libraries(extensions_in(run.outcome.stack), arch, build)
    lacking = {library.package: library for library in checked if library.cure}
    return [f"{name}: {one.file} {one.reason}. Change: {one.cure}" for name, one in lacking.items()]


def _as_it_ran(side: _Installed, run: Watched, cell: Cell) -> Stack:
    cuda = minor(run.outcome.stack.get("cuda", "")) or side.build.cuda
    return replace(side.stack, cuda=cuda, device=cell.column.name)


def _moved(old: dict[str, str], new: dict[str, str]) -> dict[str, tuple[str, str]]:
    names = (name for name in sorted(old) if name in COMPANIONS or not is_part_of_torch(name))
    return {name: (old[name], new[name]) for name in names if old[name] != new.get(name, old[name])}
