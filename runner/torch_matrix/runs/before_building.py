"""What a run finds out before it builds: which combinations cannot exist, and what it fetches."""

import shutil
from collections.abc import Collection, Iterable, Sequence

from torch_matrix.build.forecast import conflicts, wheels_to_download
from torch_matrix.build.recipe import disk_needed
from torch_matrix.build.wheels import uses_wheel_cache
from torch_matrix.errors import HostError
from torch_matrix.executors.hosts import HERE, Host
from torch_matrix.model.environment import Environment
from torch_matrix.plan.cells import Plan
from torch_matrix.plan.fit_packages import asked_of_index, pinned_version
from torch_matrix.settings import Settings
from torch_matrix.spec.declared import Lookups
from torch_matrix.util.files import show_size
from torch_matrix.util.text import counted

_LESS_WITHOUT_GPU = (
    "There is no GPU here. To download less, give `--cuda cpu`, or `cuda: cpu` in the matrix "
    "file: a CPU build of torch is about 200 MiB."
)


def unbuilt(envs: Iterable[Environment], host: Host) -> list[Environment]:
    """Return the environments that a host would have to build."""
    reachable = [env for env in envs if host.can_reach(env.backend) and not env.missing]
    return [env for env in reachable if not host.has_built(env)]


def drop_conflicts(
    plan: Plan, combinations: Collection[str], hosts: Sequence[Host], settings: Settings
) -> None:
    """Take out of the plan those of the named environments that cannot be resolved."""
    envs = plan.environments if plan.shard else plan.selected  # Shards must agree on the matrix.
    varied = [env for env in envs if env.package_axes and env.name in combinations]
    found = conflicts(_to_build(varied, hosts), settings)
    if len(found) == len(envs):
        return  # A run of nothing must not pass: the builds will make these `unavailable`.
    plan.environments = [env for env in plan.environments if env not in found]
    plan.cells = [cell for cell in plan.cells if cell.env not in found]
    plan.dropped = plan.dropped | {env.name: why for env, why in found.items()}


def notes_on_builds(
    envs: Sequence[Environment], hosts: Sequence[Host], settings: Settings
) -> list[str]:
    """Say how much the builds will download, and warn if the disk may not hold them."""
    to_build = _to_build([env.without_layers for env in envs], hosts)
    notes = _download_notes(to_build, hosts, settings)
    for host in hosts:
        if host.name == HERE:
            notes += _disk_notes(_to_build(to_build, [host]), settings)
    return notes


def notes_on_wheels(
    envs: Sequence[Environment], hosts: Sequence[Host], lookups: Lookups
) -> list[str]:
    """Name the pins that have no wheel for the Python of an environment that is to be built."""

    def pins(env: Environment) -> list[str]:
        listed = (*env.packages.requirements, *env.packages.locked)
        return asked_of_index([text for text in listed if pinned_version(text)], env.python)

    notes = []
    from_index = [env for env in envs if env.python and not env.packages.links and pins(env)]
    for env in _to_build(from_index, hosts):
        if lacking := lookups.without_wheels(pins(env), env.python):
            notes.append(
                f"Python {env.python} has no wheel of {', '.join(lacking):.300}, so its builds "
                "may fail. Give another `python`, or another version under `packages`."
            )
    return list(dict.fromkeys(notes))


def advice_without_gpu(envs: Iterable[Environment], hosts: Sequence[Host]) -> list[str]:
    """Say how to download less, if CUDA comes only because it is the default."""
    by_default = any(
        env.build and env.installs_torch and env.build.cuda != "cpu" and not env.base.exact_cuda
        for env in envs
        if not env.conda or (env.build and env.build.source == "wheel")
    )
    return [_LESS_WITHOUT_GPU] if by_default and not any(host.gpus for host in hosts) else []


def _to_build(envs: Sequence[Environment], hosts: Sequence[Host]) -> list[Environment]:
    found: list[Environment] = []
    for host in hosts:
        try:
            found += unbuilt(envs, host)
        except HostError:
            continue  # The scheduler meets this too, and deals with it.
    return list(dict.fromkeys(found))


def _download_notes(
    envs: list[Environment], hosts: Sequence[Host], settings: Settings
) -> list[str]:
    forecast = wheels_to_download(envs, settings)
    wheels = forecast.wheels if forecast else []
    notes = []
    if forecast is None:
        notes.append("The index is slow to answer, so the size of the download is not known.")
    elif wheels:
        size = sum(wheel.size for wheel in wheels)
        amount = counted(len(wheels), "wheel")
        if size:
            least = "" if forecast.is_complete else "at least "
            amount = f"{least}{show_size(size)} in {amount}"
        notes.append(f"To download: {amount}.")
    others = [env for env in envs if env.dockerfile or not env.is_users_own]
    others = [env for env in others if not uses_wheel_cache(env)]
    if others:
        names = ", ".join(env.name for env in others[:3]) + (" and more" if others[3:] else "")
        notes.append(f"What conda or Docker downloads for {names} is not known beforehand.")
    if forecast is None or others or any(wheel.name.startswith("torch-") for wheel in wheels):
        notes += advice_without_gpu(envs, hosts)
    return notes


def _disk_notes(envs: list[Environment], settings: Settings) -> list[str]:
    """Warn by an estimate. Each build is judged by the sizes of its wheels before it downloads."""
    needed = sum(map(disk_needed, envs))
    if not needed or needed <= (free := shutil.disk_usage(settings.cache("wheels")).free):
        return []
    return [
        f"The builds need about {show_size(needed)}, and the disk of {settings.cache_dir} has "
        f"{show_size(free)} free. They may not fit at once, so environments that are not in use "
        "are removed to make room."
    ]
