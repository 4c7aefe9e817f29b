"""Builds the candidates that a bisect may try next, while the present one runs."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from torch_matrix.backends.room import room_of
from torch_matrix.build.recipe import disk_needed
from torch_matrix.errors import MatrixError
from torch_matrix.executors.scheduler import make_environment
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel
from torch_matrix.workspace import Workspace


class _Build(Progress):
    """One candidate's build, in a thread. It is not shown until the search waits for it."""

    def __init__(self, workspace: Workspace, candidates: Candidates, name: str) -> None:
        self._workspace, self._candidates, self._name = workspace, candidates, name
        self.shown = Progress()
        self.cancel = Cancel()
        self.thread = threading.Thread(target=self._build, daemon=True)
        self.thread.start()

    def _build(self) -> None:
        with suppress(MatrixError, OSError):  # The candidate's run meets it again, and reports it.
            env = self._candidates.environment(self._name)
            for host in self._workspace.hosts:
                if host.can_reach(env.backend) and not env.missing:
                    make_environment(host, env, env.name, self, self.cancel)

    def building(self, name: str, doing: str) -> None:
        self.shown.building(name, doing)

    def built(self, name: str, seconds: float, trouble: str) -> None:
        self.shown.built(name, seconds, trouble)


class Prefetch:
    """Keeps a build only as long as its candidate may be needed."""

    def __init__(self, workspace: Workspace, candidates: Candidates) -> None:
        self._workspace, self._candidates = workspace, candidates
        self._builds: dict[str, _Build] = {}

    def prepare(self, name: str, upcoming: Sequence[str]) -> None:
        """Let this candidate's build end, if one has begun, and build only the upcoming ones."""
        wanted = self._builds.pop(name, None)
        self.stop()
        if wanted:
            self._builds[name], wanted.shown = wanted, self._workspace.progress
            wanted.thread.join()
        # On a cluster, the machine that submits the jobs is not ours to keep busy.
        if not self._workspace.executor.queue and self._has_room(name, upcoming):
            for other in upcoming:
                self._builds[other] = _Build(self._workspace, self._candidates, other)

    def _has_room(self, name: str, upcoming: Sequence[str]) -> bool:
        """A candidate that may never be tried must not push anything out of the cache."""
        env = self._candidates.environment(name)
        size = 0 if env.layers else disk_needed(env) * (1 + len(upcoming))
        return bool(upcoming) and room_of(self._workspace.settings).has_spare(size)

    def stop(self) -> None:
        builds, self._builds = self._builds.values(), {}
        for build in builds:
            build.cancel.set()
        for build in builds:
            # It may be deep in one silent step, which ends with this process.
            build.thread.join(10)
