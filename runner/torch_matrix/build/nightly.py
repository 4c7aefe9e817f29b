"""Finds the newest build on PyTorch's nightly index."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from torch_matrix import catalog
from torch_matrix.build.forecast import target_python
from torch_matrix.build.recipe import NIGHTLY_PACKAGES
from torch_matrix.errors import BuildError
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, write_atomically
from torch_matrix.util.versions import package_name
from torch_matrix.uv import PackageRequest, Sources, Uv, is_index_trouble


def newest_nightly(settings: Settings, note: Callable[[str], None], env: Environment) -> str:
    """Return the newest nightly for an environment's Python and CUDA, such as `2.17.0.dev…+cpu`.

    If the index is out of reach, it is the one that was found last.
    """
    assert env.build is not None
    if env.build.source != "wheel":
        raise BuildError("nightly builds of torch are wheels", "Leave out `source` and `channel`.")
    env = env.with_base(python=env.python or "3.12")
    asked = env.cuda, env.python, env.kind.is_container, env.packages.requirements
    last = settings.cache("installs") / f"nightly-{digest(asked, settings.torch_index)}"
    try:
        version = _ask_index(env, Uv(settings, Cancel(), asks_again=last.exists()))
    except BuildError as error:
        if not (last.exists() and is_index_trouble(error)):
            raise BuildError(f"could not find a nightly: {error.message}", error.remedy) from None
        version = last.read_text()
        note(f"The nightly index is out of reach, so torch {version}, found earlier, is used.")
    else:
        write_atomically(last, version)
    return version


def _ask_index(env: Environment, uv: Uv) -> str:
    """Return the newest nightly that the environment's torchvision or torchaudio is built for."""
    assert env.build is not None
    build = replace(env.build, torch=f"{env.torch}.dev0", default=False)
    companions = _companions_of(env, uv)
    pages = catalog.link_pages(build, uv.settings.torch_index, companions)
    # uv settles on the packages in this order, so torch follows the newest of the others.
    request = PackageRequest((*companions, f"torch>={build.torch}"), prereleases=NIGHTLY_PACKAGES)
    version = uv.versions(request, target_python(env), Sources(tuple(pages)))["torch"]
    if ".dev" not in version:
        wanted = " and ".join(["torch", *companions])
        raise BuildError(
            f"the nightly index has no {wanted} after {env.torch} for {build.variant} and "
            f"Python {env.python}",
            "Name another `cuda` or `python`.",
        )
    return version


def _companions_of(env: Environment, uv: Uv) -> list[str]:
    """Return those of torchvision and torchaudio that the packages name or bring in."""
    packages = env.packages
    names = set(map(package_name, packages.requirements))
    if others := tuple(t for t in packages.requirements if package_name(t) not in COMPANIONS):
        with suppress(BuildError):  # The build meets it too, and reports it.
            sources = Sources(packages.links, packages.indexes)
            names.update(uv.versions(PackageRequest(others), target_python(env), sources))
    return [name for name in COMPANIONS if name in names]
