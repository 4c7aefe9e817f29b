"""Brings the `latest` and unpinned packages of built environments up to date, before a run."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from torch_matrix.errors import HostError
from torch_matrix.executors.hosts import Host
from torch_matrix.model.environment import Environment
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel

_AT_ONCE = 8


def update_environments(
    envs: Iterable[Environment], hosts: Sequence[Host], progress: Progress, anew: bool = False
) -> None:
    """Resolve them again if that was not done today, or with `anew`."""
    cancel = Cancel()

    def update(pair: tuple[Host, Environment]) -> list[str]:
        host, env = pair
        try:
            return host.update(env, anew, cancel)
        except HostError:
            return []  # Running its cells meets this too, and deals with it.

    real = [env for env in dict.fromkeys(env.without_layers for env in envs) if not env.missing]
    pairs = [(host, env) for host in hosts for env in real if host.can_reach(env.backend)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            said = dict.fromkeys(note for notes in pool.map(update, pairs) for note in notes)
        finally:
            cancel.set()  # After Ctrl-C, the pool would otherwise wait for the network.
    for note in said:
        progress.note(note)
