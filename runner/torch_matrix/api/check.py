"""`torch_matrix.check`."""

import os
import re
from dataclasses import replace
from pathlib import Path

from torch_matrix.agent.binaries.survey import Survey, Torch
from torch_matrix.api.arguments import PathText
from torch_matrix.catalog import Build, Catalog, GpuModel, check_result, load, parse_cuda
from torch_matrix.catalog.check_result import CheckedGpu, CheckResult
from torch_matrix.catalog.gpu_names import similar_names
from torch_matrix.errors import InputError
from torch_matrix.model.platform import PLATFORMS, X86, in_container, this_platform
from torch_matrix.util.versions import minor


def check(
    *,
    torch: str = "",
    cuda: str = "",
    gpu: str = "",
    driver: str = "",
    source: str = "",
    channel: str = "",
    wheel: PathText | None = None,
    python: PathText = "",
    image: str = "",
    platform: str = "",
) -> CheckResult:
    """Say whether a build of torch, or a whole environment, can run on a GPU, and what to change.

    With only `gpu`, list the builds that work on it. With nothing, check this machine. The
    keywords are the flags of `matrix check`.
    """
    for name, version in (("torch", torch), ("cuda", cuda), ("gpu", gpu), ("driver", driver)):
        if not isinstance(version, str):  # As a number, 1.10 would be 1.1.
            raise InputError(f"{name} must be a string, not {version!r}", "Put it in quotes.")
    if sum(map(bool, (torch, wheel, python or image))) > 1:
        names = "--torch, --wheel and " + ("--image" if image else "--python")
        raise InputError(f"{names} each name a build", "Give one of them.")
    if platform not in ("", *PLATFORMS):
        raise InputError(f"--platform cannot be {platform!r}", f"Use {', '.join(PLATFORMS)}.")
    if (wheel or python or image) and (cuda or source or channel or platform):
        raise InputError(
            "--wheel, --python and --image read the build from its files",
            "Leave out --cuda, --source, --channel and --platform.",
        )
    catalog = load()
    like = _kind_of_build(cuda, source, channel)
    models, local_driver = ([find_gpu(catalog, gpu)], "") if gpu else _local_gpus()
    driver = parse_driver(driver) if driver else local_driver
    gpus = [CheckedGpu(model.name, model.arch, driver) for model in models]
    catalog = catalog.for_machine(platform or _platform_for(models[0] if gpu else None))

    if torch.startswith("lowest"):
        torch = _lowest_torch(catalog, torch, like.cuda)

    build, survey = None, None
    if torch:
        build = _listed(catalog, torch, like)
    elif wheel or python or image or not (gpu or cuda or source or channel):
        survey = _survey(wheel, os.fspath(python), image)
        if survey and survey.torch:
            build = _measured(catalog, survey.torch, image or os.fspath(wheel or python or "torch"))
    elif not gpus:
        raise InputError("there is no build and no GPU to check", "Add --torch or --gpu.")

    if build:
        catalog = catalog.for_machine(build.machine)
    if survey and not build and not gpus:
        raise InputError("this machine has no GPU to check it for", "Name one, as in --gpu 3080ti.")
    if not gpus:
        result = check_result.without_gpu(catalog, build)
    elif build or survey:
        result = check_result.on_gpus(catalog, build, gpus, survey.libraries if survey else None)
    else:
        result = check_result.what_works(catalog, gpus[0], like)
    if build and survey and not wheel:
        from torch_matrix.catalog.installed import mismatches

        return replace(result, mismatches=tuple(mismatches(survey.packages, build)))
    return result


def _lowest_torch(catalog: Catalog, torch: str, cuda: str) -> str:
    """Return the lowest torch that the project in the current folder allows."""
    from torch_matrix.plan.open_axes import OpenAxes  # Slow to import.
    from torch_matrix.spec.matrix_file import empty_spec

    return OpenAxes(empty_spec(), catalog).torch_and_python(torch, "", cuda)[0]


def _platform_for(named: GpuModel | None) -> str:
    """Return this machine's platform, unless the GPU that was named must be in another."""
    here = this_platform()
    if named is None:
        return here
    return named.machine or (here if here == in_container(here) else X86)


def _kind_of_build(cuda: str, source: str, channel: str) -> Build:
    if source not in ("", "wheel", "conda"):
        raise InputError(f"--source cannot be {source!r}", "It is wheel or conda.")
    if channel and source == "wheel":
        raise InputError("a wheel has no channel", "Leave out --channel, or use --source conda.")
    try:
        cuda = parse_cuda(cuda) if cuda else ""
    except ValueError as error:
        raise InputError(f"--cuda: {error}") from None
    conda = channel or source == "conda"
    return Build("", source="conda" if conda else "wheel", channel=channel, cuda=cuda)


def parse_driver(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{2,3}(\.[0-9]{1,4}){0,2}", text.strip()):
        raise InputError(
            f"{text!r} is not a driver version",
            "Give nvidia-smi's Driver Version, as in 535.104.05, not its CUDA Version.",
        )
    return text.strip()


def find_gpu(catalog: Catalog, text: str) -> GpuModel:
    if model := catalog.find_gpu(text):
        return model
    close = similar_names(catalog.gpus, text)
    raise InputError(
        f"no GPU in the catalogue is called {text!r}",
        (f"Did you mean {' or '.join(close)}? " if close else "")
        + "Any GPU can be given by its compute capability, such as sm_86.",
    )


def _local_gpus() -> tuple[list[GpuModel], str]:
    """Return one GPU of each kind in this machine, and their driver."""
    from torch_matrix.backends.hardware import local_gpus

    gpus = local_gpus()
    kinds = dict.fromkeys(GpuModel(gpu.name, gpu.arch) for gpu in gpus)
    return list(kinds), gpus[0].driver if gpus else ""


def _listed(catalog: Catalog, torch: str, like: Build) -> Build:
    tagged = catalog.find_build(torch) if like.cuda and "+" in torch else None
    if tagged and tagged.cuda not in ("", like.cuda):
        raise InputError(f"torch {torch} is not a CUDA {like.cuda} build", "Leave out --cuda.")
    if build := catalog.find_build(torch, like.cuda, like.source, like.channel):
        return build
    release, _, tag = catalog.resolve_release(torch).partition("+")
    where = "" if catalog.machine == X86 else f" on {catalog.machine}"
    if not catalog.builds(release):
        newest = catalog.resolve_release(minor(release))
        hint = f"Did you mean {newest}? " if catalog.builds(newest) else ""
        message = f"there is no torch {release}{where}"
        raise InputError(message, f"{hint}Give a custom build with --wheel.")
    kind = "wheel" if like.source == "wheel" else f"{like.channel or 'official'} conda package"
    if others := catalog.builds(release, like.source, like.channel):
        raise InputError(
            f"torch {release} has no {kind} for CUDA {like.cuda or tag}{where}",
            f"It has: {', '.join(other.cuda for other in others)}. --cuda is the CUDA that torch "
            "was built with (torch.version.cuda), not the one in nvidia-smi or nvcc.",
        )
    raise InputError(
        f"torch {release} has no {kind}{where}", "Use a wheel, or name another --channel."
    )


def _measured(catalog: Catalog, files: Torch, origin: str) -> Build:
    from torch_matrix.catalog.measure import build_of

    build = build_of(files, origin)
    build = replace(build, machine=build.machine or catalog.machine)
    # Binaries do not show a known defect, but one with the same code as a listed build has it.
    for row in catalog.for_machine(build.machine).builds(build.torch, build.source, build.channel):
        if (row.cuda, row.sass, row.ptx) == (build.cuda, build.sass, build.ptx):
            cudnn = build.cudnn or row.cudnn
            return replace(build, cudnn=cudnn, fails_on=row.fails_on, note=row.note)
    return build


def _survey(wheel: PathText | None, python: str, image: str) -> Survey | None:
    """Read what was named, or else the python on PATH. None if that one has no torch."""
    from torch_matrix.catalog.surveys import NoTorchError, survey_environment, survey_wheel

    if image:
        from torch_matrix.backends.docker.survey import survey_image

        found = survey_image(image, python)
        if not found.torch:
            raise NoTorchError(f"the Python of {image} has no torch", "Name another with --python.")
        return found
    if wheel and not Path(wheel).is_dir():
        return survey_wheel(Path(wheel))
    if named := os.fspath(wheel or python):
        return survey_environment(named)
    from torch_matrix.build.interpreter import current_python

    on_path = current_python()
    try:
        return survey_environment(on_path) if on_path else None
    except NoTorchError:
        return None
