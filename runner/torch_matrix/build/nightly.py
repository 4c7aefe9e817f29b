"""Finds the newest build on PyTorch's nightly index."""

from dataclasses import replace

from torch_matrix import catalog
from torch_matrix.build.forecast import target_flags
from torch_matrix.build.recipe import Step
from torch_matrix.build.wheels import resolve
from torch_matrix.errors import BuildError
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.versions import package_name


def newest_nightly(settings: Settings, env: Environment) -> str:
    """Return the newest nightly for an environment's Python and CUDA, such as `2.17.0.dev…+cpu`.

    If the environment has torchvision or torchaudio, it is the newest that they were built for.
    """
    assert env.build is not None
    if env.build.source != "wheel":
        raise BuildError("nightly builds of torch are wheels", "Leave out `source` and `channel`.")
    build = replace(env.build, torch=f"{env.torch}.dev0", default=False)
    companions = [
        name for name in COMPANIONS if name in map(package_name, env.packages.requirements)
    ]
    pages = catalog.link_pages(build, settings.torch_index, companions)
    asked = env.with_base(build=None, python=env.python or "3.12").with_packages(links=tuple(pages))
    step = Step((f"torch>={build.torch}", *(f"{name}>=0.dev0" for name in companions)))
    try:
        packages = resolve(asked, step, target_flags(asked, build.machine), settings, Cancel())
    except BuildError as error:
        raise BuildError(f"could not find a nightly: {error.message}", error.remedy) from None
    [version] = [package["version"] for package in packages if package["name"] == "torch"]
    if ".dev" not in version:
        wanted = " and ".join(["torch", *companions])
        raise BuildError(
            f"the nightly index has no {wanted} after {env.torch} for {build.variant} and "
            f"Python {asked.python}",
            "Name another `cuda` or `python`.",
        )
    return str(version)
