"""Gives one environment some of another's packages, in sets that fit together."""

from collections.abc import Collection

from torch_matrix.executors.scheduler import make_environment
from torch_matrix.install.graph import PackageGraph, is_part_of_torch, moving_together
from torch_matrix.model.environment import Environment, Layer
from torch_matrix.runs.updates import update_environments
from torch_matrix.search.twin import pins
from torch_matrix.util.cancel import Cancel
from torch_matrix.workspace import Workspace


def installed_in(workspace: Workspace, env: Environment) -> PackageGraph:
    """Return an environment's packages with their requirements. It is built if need be."""
    hosts = [host for host in workspace.hosts if host.can_reach(env.backend)]
    host = next((host for host in hosts if host.has_built(env)), hosts[0])
    update_environments([env], [host], workspace.progress)
    make_environment(host, env, env.name, workspace.progress, Cancel())
    return host.backends[env.backend].packages(env, Cancel())


class PackageProbes:
    """Moves packages of `start` to the versions of `goal`, or takes away those that it lacks."""

    def __init__(self, workspace: Workspace, start: Environment, goal: Environment) -> None:
        self._graphs = installed_in(workspace, start), installed_in(workspace, goal)
        #: The versions of `start`, and of `goal`.
        self.ours, self.theirs = (
            {name: package.version for name, package in graph.packages.items()}
            for graph in self._graphs
        )

    @property
    def differing(self) -> list[str]:
        """The packages that differ, without torch's. Those that both sides have come first."""
        ours, theirs = self.ours, self.theirs
        names = [
            n for n in ours | theirs if ours.get(n) != theirs.get(n) and not is_part_of_torch(n)
        ]
        return sorted(names, key=lambda name: ((name in ours) != (name in theirs), name))

    def together(self, names: Collection[str]) -> set[str]:
        """Return these packages, and all that must move with them."""
        return moving_together(names, *self._graphs)

    def layer(self, names: Collection[str]) -> Layer:
        removed = tuple(sorted(name for name in names if name not in self.theirs))
        wanted = {name: self.theirs[name] for name in names if name in self.theirs}
        return Layer(pins(wanted), is_exact=True, removed=removed)
