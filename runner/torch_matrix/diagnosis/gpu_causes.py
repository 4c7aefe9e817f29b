"""The rules for a GPU that torch cannot see, or has no code for."""

from collections.abc import Iterator

from torch_matrix.catalog import sm_name, split_arch_list
from torch_matrix.catalog.rules import ptx_serves, sass_serves
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.facts import Trust
from torch_matrix.diagnosis.hypotheses import Hypothesis, Support
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.tracebacks import extension_behind
from torch_matrix.model.build import Build


def needless_warning(e: Evidence) -> Iterator[Hypothesis]:
    """Overrule torch's warning about a GPU that its code serves all the same."""
    if (warned := e.lines_showing("warned")) and (code := e.setup.runs_older_code):
        yield Hypothesis(
            "known_bug",
            Support.POSSIBLE if e.exceptions else Support.LIKELY,
            f"torch warns about this GPU needlessly: its machine code for {sm_name(code)} also "
            f"runs on {sm_name(e.setup.arch)}.",
            warned,
            "Ignore the warning.",
            "https://github.com/pytorch/pytorch/issues/164596",
            "b-first-kernel",
        )


def extension_code(e: Evidence) -> Iterator[Hypothesis]:
    """Blame an extension for a missing kernel, where torch itself has code for the GPU."""
    setup = e.setup
    errors = [
        hit.line
        for hit in e.hits
        if (hit.signature.cause, hit.signature.symptom) == ("arch_unsupported", "kernel")
        and not e.is_outranked(hit)
    ]
    warned = e.lines_showing("warned") and not setup.runs_older_code
    if not errors or warned or (setup.build and setup.lacks_code(setup.build)):
        return
    name = extension_behind(e.paste, errors[0])
    sass, ptx = split_arch_list(e.facts.value("extension_arch_list").split())
    served = any(sass_serves(code, setup.arch) for code in sass if setup.arch)
    if served or any(ptx_serves(code, setup.arch) for code in ptx):
        return  # see `package_causes.wrong_release`
    if setup.has_code:
        summary = f"torch has code for {sm_name(setup.arch)}, so the missing kernel is probably in"
    elif name or sass:
        summary = "The kernel that has no code for this GPU is probably in"
    else:
        return
    remedy = (
        f"Install a build of {name or 'the extension'} that supports this GPU, or compile it with "
        f"TORCH_CUDA_ARCH_LIST={setup.arch or 'its compute capability'}. "
    )
    remedy += known_packages()[name].for_gpu if name else "CUDA_LAUNCH_BLOCKING=1 shows which."
    lines = (errors[0], *e.facts.lines("torch", "gpu_arch", "extension_arch_list"))
    summary += f" {name or 'an extension'}."
    yield Hypothesis("arch_unsupported", Support.STRONG, summary, lines, remedy.strip())


def architecture(e: Evidence) -> Iterator[Hypothesis]:
    failed, named = e.lines_showing("kernel"), e.facts.value("system_cuda")
    lines = failed + e.facts.lines("torch", "cuda", "gpu_arch", "arch_list")
    if not e.facts.get("cuda"):
        lines += e.facts.lines("torchvision_arch_list", "system_cuda")
    reasons = [e.setup.lacks_code(build) for build in e.setup.builds]
    may_be_torchs = not reasons or any(build.cuda == named for build in e.setup.builds)
    if reasons and reasons[0] and all(reasons):
        summary, level = reasons[0].reason, _architecture_level(e)
    elif failed and may_be_torchs and (reason := e.setup.lacks_code(Build("", cuda=named))):
        summary = f"If torch was built with the CUDA that the report names: {reason.reason}"
        level = Support.POSSIBLE if e.facts.lines("cuda", "arch_list") else Support.LIKELY
    elif reasons and reasons[0]:
        summary = f"If this is the usual build of its release: {reasons[0].reason}"
        level = Support.POSSIBLE
    else:
        return
    yield Hypothesis("arch_unsupported", level, summary, lines, case="b-first-kernel")


def _architecture_level(e: Evidence) -> Support:
    """Rate the hypothesis that no build which fits the facts has code for the GPU."""
    cards = [fact for fact in e.facts.all("gpu_arch") if fact.trust >= Trust.LISTED]
    # CUDA starts with the fastest card, and the first that is listed may only drive the display.
    if any(c.trust == cards[0].trust and int(c.value[3:]) > int(cards[0].value[3:]) for c in cards):
        return Support.POSSIBLE
    is_sure = e.is_from_a_tool("cuda") or e.is_from_a_tool("arch_list")
    if e.lines_showing("kernel"):
        return Support.CERTAIN if is_sure else Support.LIKELY
    if e.fits_a_gpu_fault and (is_sure or not e.no_gpu_lines):
        return Support.PLAUSIBLE
    return Support.POSSIBLE


def driver(e: Evidence) -> Iterator[Hypothesis]:
    build = e.setup.build
    needed = [e.setup.driver_needed(build) for build in e.setup.builds]
    works = e.facts.value("cuda_available") == "yes" or e.facts.get("gpu_in_use")
    if not build or not needed[0] or works or not (build.known or e.facts.get("cuda")):
        return
    summary = f"CUDA {build.cuda} needs driver {needed[0]} or later, and this one is older."
    level = Support.POSSIBLE
    if not all(needed):
        summary = f"If this is the usual build of its release: {summary}"
        if e.no_gpu_lines and e.facts.value("os") != "windows":
            level = Support.PLAUSIBLE
    elif e.no_gpu_lines:
        level = Support.STRONG
    elif e.is_from_a_tool("cuda") and (e.fits_a_gpu_fault or e.lines_showing("kernel")):
        level = Support.LIKELY
    lines = e.no_gpu_lines + e.facts.lines("torch", "cuda", "driver", "driver_cuda")
    yield Hypothesis("driver_too_old", level, summary, lines, case="health")


def cpu_build(e: Evidence) -> Iterator[Hypothesis]:
    lines = e.no_gpu_lines + e.facts.lines("torch", "cuda")
    summary = "The installed torch was built without CUDA."
    if e.facts.value("cuda") == "cpu" and not e.facts.get("rocm"):
        has_gpu = e.facts.lines("gpu_arch", "driver")
        asked = any(fact.value != "cpu" for fact in e.facts.all("cuda"))
        if e.no_gpu_lines:
            yield Hypothesis("cpu_only_build", Support.CERTAIN, summary, lines, case="health")
        elif has_gpu or asked or e.paste.lines_with("cudatoolkit"):
            level = Support.LIKELY if e.fits_a_gpu_fault else Support.POSSIBLE
            yield Hypothesis("cpu_only_build", level, summary, lines + has_gpu, case="health")
    elif e.no_gpu_lines and e.setup.may_be_cpu:
        plain = e.is_from_a_tool("torch") and e.facts.value("installer") != "conda"
        # Where the driver is part of the system, or shown to work, little else is left.
        has_driver = e.facts.get("jetson") or (e.facts.get("arm") and e.setup.driver)
        plain = plain or bool(has_driver and not e.facts.get("container"))
        summary = "On this platform a plain `pip install torch` gives a build without CUDA."
        level = Support.LIKELY if plain else Support.POSSIBLE
        yield Hypothesis("cpu_only_build", level, summary, lines, case="health")


def access(e: Evidence) -> Iterator[Hypothesis]:
    is_cpu = e.facts.value("cuda") == "cpu" or e.paste.lines_with("not compiled with cuda")
    if is_cpu or not e.no_gpu_lines:
        return
    if e.facts.value("container_gpus") == "no":
        # Without any driver, CUDA also calls the driver "insufficient".
        level = Support.STRONG if e.facts.get("driver_cuda") else Support.CERTAIN
        summary, names = "The container was started without access to the GPUs.", ["container_gpus"]
    elif e.facts.get("hidden_gpus"):
        level, names = Support.LIKELY, ["hidden_gpus"]
        summary = "CUDA_VISIBLE_DEVICES hides every GPU."
    elif e.facts.get("smi_fails"):
        level, names = Support.PLAUSIBLE, ["smi_fails"]
        summary = "nvidia-smi cannot reach a working driver either."
    elif e.is_from_a_tool("cuda") or e.facts.get("rocm"):
        hinted = e.facts.lines("container", "no_driver", "amd", "wsl")
        level = Support.PLAUSIBLE if hinted else Support.POSSIBLE
        names = ["cuda", "rocm", "driver", "no_driver"]
        summary = "torch is built for GPUs and nothing shows an old driver, yet no GPU is seen."
    elif e.facts.get("container"):
        level, names = Support.PLAUSIBLE, ["container"]
        summary = "No GPU is seen inside a container, which gets none unless it asks."
    else:
        return
    lines = e.no_gpu_lines + e.facts.lines(*names)
    yield Hypothesis("no_gpu_access", level, summary, lines, case="health")
