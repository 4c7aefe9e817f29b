"""The releases that a bisect may try, and the environment for each."""

from dataclasses import dataclass
from typing import Any

from packaging.version import Version
from pydantic import TypeAdapter, ValidationError

from runner.errors import InputError
from runner.model.environment import Environment
from runner.plan.expand import environment_for
from runner.spec import fields
from runner.workspace import Workspace


@dataclass(frozen=True)
class Releases:
    workspace: Workspace
    #: From the good end to the bad one, forward or back in time.
    names: tuple[str, ...]
    backend: str
    #: Empty leaves it to each release.
    cuda: str
    python: str
    #: As `--env` names it, and the environment in which only torch is changed.
    env: str = ""
    base: Environment | None = None

    @classmethod
    def parse(
        cls,
        workspace: Workspace,
        good: str,
        bad: str,
        backend: str,
        cuda: str,
        python: str,
        env: str = "",
    ) -> "Releases":
        base = workspace.environment(env) if env else None
        if base and base.is_users_own and not base.dockerfile:
            raise InputError(
                f"--env: the torch of {base.name} cannot be replaced",
                "Name an environment that has `from`, or that matrix builds.",
            )
        if base and base.dockerfile and backend == "local":
            raise InputError("--backend: the local backend builds no Dockerfile")
        backend = backend or (base.backend if base else workspace.site.default_backend())
        ends, cudas = [], {_checked("--cuda", fields.Cuda, cuda) if cuda else ""}
        for flag, text in (("--good", good), ("--bad", bad)):
            release, _, tag = _checked(flag, fields.Torch, text).partition("+")
            ends.append(workspace.catalog.resolve_release(release))
            cudas.add(tag and _checked(flag, fields.Cuda, tag))
        if len(cudas - {""}) > 1:
            raise InputError(
                "the ends name different CUDA builds", "Keep to one, or compare with `matrix diff`."
            )
        low, high = sorted(map(Version, ends))
        if low == high:
            raise InputError(f"--good and --bad are both {low}", "Give two releases.")
        between = [name for name in workspace.catalog.releases() if low < Version(name) < high]
        if Version(ends[0]) == high:
            between.reverse()
        found = cls(
            workspace,
            (ends[0], *between, ends[1]),
            _checked("--backend", fields.BackendName, backend),
            max(cudas),
            python and _checked("--python", fields.Python, python),
            env,
            base,
        )
        for flag, release in zip(("--good", "--bad"), ends, strict=True):
            if missing := found.environment(release).missing:
                raise InputError(f"{flag}: {missing}", "Give a release that has such a build.")
        return found

    def environment(self, release: str) -> Environment:
        """Return a release's environment as `matrix run` makes it, so that results are shared."""
        if self.base:
            axes = {"cuda": self.cuda, "python": self.python, "backend": self.backend}
            return self.workspace.remade(self.base, torch=release, **axes)
        catalog = self.workspace.catalog
        env = environment_for(release, self.backend, catalog, cuda=self.cuda, python=self.python)
        return self.workspace.with_file_options(env)


def _checked(flag: str, kind: Any, text: str) -> str:
    try:
        return str(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        message, _, remedy = error.errors()[0]["msg"].removeprefix("Value error, ").partition("\n")
        raise InputError(f"{flag}: {message}", remedy) from None
