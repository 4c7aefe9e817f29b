"""The releases of torch that a bisect may try, and the one environment of any other bisect."""

from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version
from pydantic import TypeAdapter, ValidationError

from torch_matrix.build.unpacked import has_torch_wheel
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.plan.expand import environment_for
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.twin import current_interpreter
from torch_matrix.spec import fields
from torch_matrix.workspace import Workspace


@dataclass(frozen=True)
class Where:
    """The flags that say which environment a bisect starts from. Any may be empty."""

    env: str = ""
    torch: str = ""
    backend: str = ""
    cuda: str = ""
    python: str = ""


class Releases(Candidates):
    """Each release gets the environment that `matrix run` gives it, whose results may be reused."""

    package = "torch"

    def __init__(self, workspace: Workspace, good: str, bad: str, where: Where) -> None:
        if where.torch:
            raise InputError(
                "--torch holds torch still, and so cannot be given while torch is bisected",
                "Leave it out, or add --package NAME, --git or --date.",
            )
        ends = [
            _release(workspace, "--good", good, where),
            _release(workspace, "--bad", bad, where),
        ]
        self._torch = _OtherTorch(workspace, where, [cuda for _, cuda in ends])
        low, high = sorted((release for release, _ in ends), key=Version)
        between = [
            r for r in workspace.catalog.releases() if Version(low) < Version(r) < Version(high)
        ]
        super().__init__(
            list(dict.fromkeys([low, *between, high])), ends[0][0], self._torch.backend
        )
        self._workspace, self.cuda = workspace, self._torch.cuda
        for flag, (release, _) in zip(("--good", "--bad"), ends, strict=True):
            if missing := self.environment(release).missing:
                raise InputError(f"{flag}: {missing}", "Give a release that has such a build.")

    def _make_environment(self, name: str) -> Environment:
        return self._torch.environment(name)

    def already_here(self) -> list[str]:
        return [name for name in self.names[1:-1] if self._is_here(name)]

    def _is_here(self, name: str) -> bool:
        hosts = [host for host in self._workspace.hosts if host.can_reach(self.backend)]
        try:
            env = self.environment(name)
            if env.missing:
                return False
            is_built = any(host.has_built(env) for host in hosts)
        except MatrixError:  # If it is ever tried, its run says why.
            return False
        return is_built or has_torch_wheel(env, self._workspace.settings)


def fixed_environment(workspace: Workspace, where: Where) -> Environment:
    """Return the environment that the flags name, else the matrix's only one, else the user's."""
    if where.torch:
        release, cuda = _release(workspace, "--torch", where.torch, where)
        for axis in ("python", "backend") if cuda else ("python", "backend", "cuda"):
            values = getattr(workspace.spec.main_entry, axis)
            if len(values) == 1 and not (where.env or getattr(where, axis)):
                where = replace(where, **{axis: values[0]})
        env = _OtherTorch(workspace, where, [cuda]).environment(release)
    elif where.backend or where.cuda or where.python:
        raise InputError("--cuda, --python and --backend need --torch here", "Add it.")
    elif where.env:
        env = workspace.environment(where.env)
    elif len(listed := workspace.expansion.environments) > 1:
        names = ", ".join(env.name for env in listed[:10])
        raise InputError(
            "this bisect takes one environment", f"Give --torch V, or --env with one of {names}."
        )
    elif listed:
        env = listed[0]
    elif workspace.spec.file.packages:
        raise InputError("--with installs nothing into your own Python", "Add --torch V.")
    else:
        env = workspace.with_file_options(current_interpreter(""))
    if env.missing:
        raise InputError(f"{env.name}: {env.missing}")
    return env


class _OtherTorch:
    """Makes the environment that the flags describe, with any release of torch."""

    def __init__(self, workspace: Workspace, where: Where, cudas: list[str]) -> None:
        """`cudas` are those of versions like `1.7.1+cu101`."""
        base = workspace.environment(where.env) if where.env else None
        if base and base.is_users_own and not base.dockerfile:
            raise InputError(
                f"--env: the torch of {base.name} cannot be replaced",
                "Name an environment that has `from`, or that matrix builds.",
            )
        if base and base.dockerfile and where.backend == "local":
            raise InputError("--backend: the local backend builds no Dockerfile")
        named = {*cudas, where.cuda and checked("--cuda", fields.Cuda, where.cuda)}
        if len(named - {""}) > 1:
            raise InputError(
                "the ends name different CUDA builds", "Keep to one, or compare with `matrix diff`."
            )
        backend = where.backend or (base.backend if base else workspace.site.default_backend())
        self._workspace, self._base, self.cuda = workspace, base, max(named)
        self.backend = checked("--backend", fields.BackendName, backend)
        self._python = where.python and checked("--python", fields.Python, where.python)

    def environment(self, release: str) -> Environment:
        workspace, cuda, python = self._workspace, self.cuda, self._python
        if self._base:
            axes = {"cuda": cuda, "python": python, "backend": self.backend}
            return workspace.remade(self._base, torch=release, **axes)
        _, python = workspace.open_axes.torch_and_python(release, python, cuda)
        env = environment_for(release, self.backend, workspace.catalog, cuda=cuda, python=python)
        return workspace.with_file_options(env)


def _release(workspace: Workspace, flag: str, text: str, where: Where) -> tuple[str, str]:
    """Return the release that a flag stands for, and the CUDA that it names, if any."""
    release, _, tag = checked(flag, fields.Torch, text).partition("+")
    cuda = tag and checked(flag, fields.Cuda, tag)
    python = where.python and checked("--python", fields.Python, where.python)
    chosen_cuda = cuda or (where.cuda and checked("--cuda", fields.Cuda, where.cuda))
    release, _ = workspace.open_axes.torch_and_python(release, python, chosen_cuda)
    return workspace.catalog.resolve_release(release), cuda


def checked(flag: str, kind: Any, text: str) -> str:
    """Check a flag as the matrix file checks a field of this kind."""
    try:
        return str(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        message, _, remedy = error.errors()[0]["msg"].removeprefix("Value error, ").partition("\n")
        raise InputError(f"{flag}: {message}", remedy) from None
