"""Checks that an environment loaded what was asked for. Another build is never used in silence."""

from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from torch_matrix.errors import BuildError
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import Stack
from torch_matrix.util.versions import in_series, three_parts

NO_TORCH = "ModuleNotFoundError: No module named 'torch'"


def verify(env: Environment, stack: Stack) -> list[str]:
    """Raise for what was asked for and is not so; return notes for what was only expected."""
    return [*_check_build(env, stack), *_notes_on_system(env, stack)]


def _notes_on_system(env: Environment, stack: Stack) -> Iterator[str]:
    if lacking := stack.get("image_lacks"):
        yield (
            f"The image of {env.name} was built without {' '.join(lacking)}, which apt could not "
            "install. torch.compile or OpenCV may fail there for that reason alone. Once Debian's "
            "archive is in reach, run `matrix clean --keep-downloads`."
        )
    for name, limit in stack.get("limits", {}).items():
        if env.limits.get(name, limit) != limit:
            yield f"{env.name}: `{name}` is {limit}, the most that this user may have."


def _check_build(env: Environment, stack: Stack) -> list[str]:
    if env.python and not in_series(stack["python"], env.python):
        raise BuildError(f"asked for Python {env.python}, but it has {stack['python']}")
    if env.build and stack.get("import_error") == NO_TORCH:
        raise BuildError(f"asked for torch {env.torch}, but it has no torch")
    if env.build is None or "torch" not in stack:
        return []
    if not _same_release(stack["torch"], env.torch):
        raise BuildError(f"asked for torch {env.torch}, but it loaded {stack['torch']}")
    cudnn = stack.get("cudnn", "")
    if env.cudnn and not in_series(cudnn, three_parts(env.cudnn)):
        raise BuildError(f"asked for cuDNN {env.cudnn}, but it loaded {cudnn or 'none'}")
    cuda = stack.get("cuda", "")
    if env.cuda and not in_series(cuda, env.cuda):
        if env.base.exact_cuda:
            raise BuildError(f"asked for CUDA {env.cuda}, but its torch is built for {cuda}")
        return [f"{env.name}: the index gave a build for CUDA {cuda}, not {env.cuda}."]
    return []


def _same_release(loaded: str, wanted: str) -> bool:
    try:
        found = Version(Version(loaded).public)
    except InvalidVersion:
        return False
    # conda-forge adds .post100 and the like to a release.
    return found == Version(wanted) or (not found.pre and found.base_version == wanted)
