"""Weighs symptoms against facts. Each rule yields the hypotheses that it can support.

A fault in the set-up is a verdict only if it would produce the symptom, or if nothing else is
reported. Beside an error that it cannot explain, it is listed as possible.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from runner.catalog import install_line, smallest_change, split_arch_list
from runner.catalog.rules import ptx_serves, sass_serves
from runner.diagnose.facts import Facts, Trust
from runner.diagnose.hypotheses import Cause, Hypothesis, Level
from runner.diagnose.memory import memory_pressure
from runner.diagnose.readers.wording import says_fixed
from runner.diagnose.setup import ReportedSetup
from runner.diagnose.signatures import Hit
from runner.diagnose.symptoms import Symptoms
from runner.diagnose.text import Line, Paste
from runner.diagnose.without_gpu import without_gpu
from runner.model.build import Build
from runner.util.versions import numbers

_AMPLE_SHM_GIB = 32
_RUNS_FINE = r"(?:runs|trains|works) (?:fine|well)(?! (?:on|with|in)\b)"
_PROGRAM_ERRORS = re.compile(
    r"\b(?:value|key|index|type|name|filenotfound|zerodivision|unboundlocal|assertion|syntax"
    r"|unicodedecode|permission|notadirectory|isadirectory)error"
)
_FROM_A_PACKAGE = re.compile(r"numpy|xformers|operator|import|symbol")


@dataclass(frozen=True)
class Evidence:
    """Holds everything that the rules for causes look at."""

    paste: Paste
    facts: Facts
    setup: ReportedSetup
    symptoms: Symptoms

    @property
    def no_gpu_lines(self) -> tuple[Line, ...]:
        """Return the line that reports an absent GPU, unless the run stopped for another reason."""
        seen = self.facts.all("cuda_available")
        works = self.facts.get("gpu_in_use") or (seen and all(f.value == "yes" for f in seen))
        definite = any(
            h.signature.symptom == "no_gpu" and h.signature.level for h in self.symptoms.hits
        )
        if self.symptoms.about_something_else or (works and not definite):
            return ()
        return self.symptoms.lines_showing("no_gpu")

    @property
    def kernel_error_lines(self) -> tuple[Line, ...]:
        hits = (hit for hit in self.symptoms.hits if hit.signature.symptom == "kernel")
        return tuple(hit.line for hit in hits if not _is_outranked(hit, self.symptoms))[:1]

    @property
    def gpu_error(self) -> bool:
        """Return whether there are exceptions, and the GPU or the set-up may explain each."""
        return bool(self.symptoms.exceptions) and not self.symptoms.unrelated

    @property
    def reports_no_error(self) -> bool:
        """Return whether no error is reported, so that the report is about the set-up itself."""
        if self.symptoms.exceptions or self.symptoms.off_topic or self.symptoms.moved_on:
            return False
        return not any(
            hit.signature.level > Level.POSSIBLE and not hit.signature.warning
            for hit in self.symptoms.hits
        )

    def is_from_a_tool(self, name: str) -> bool:
        """Return whether a tool, and not only the reporter, states this fact."""
        fact = self.facts.get(name)
        return fact is not None and fact.trust >= Trust.LISTED


def rank_causes(evidence: Evidence) -> list[Hypothesis]:
    """Return one hypothesis for each cause, the best supported first."""
    # Of two hypotheses at one level the earlier wins: proven faults, then messages, then hints.
    rules = (
        _extensions, _architecture, _access, _messages, _cpu_build, _companions, _shm, _memory,
        _driver, _named_toolkit, _program,
    )  # fmt: skip
    found = [hypothesis for rule in rules for hypothesis in rule(evidence)]
    found = sorted(without_gpu(found, evidence.facts, evidence.symptoms), key=lambda f: -f.level)
    merged: dict[Cause, Hypothesis] = {}
    for hypothesis in found:
        best = merged.setdefault(hypothesis.cause, hypothesis)
        if hypothesis.cause not in ("unknown", "known_bug"):
            lines = tuple(sorted({*best.evidence, *hypothesis.evidence}))
            merged[hypothesis.cause] = replace(
                best, evidence=lines, case=best.case or hypothesis.case
            )
    return [_with_build_to_install(hypothesis, evidence) for hypothesis in merged.values()]


def _messages(e: Evidence) -> Iterator[Hypothesis]:
    # Of two messages that settle nothing, the one with further conditions says more.
    for hit in sorted(e.symptoms.hits, key=lambda hit: not hit.signature.also):
        signature, level = hit.signature, hit.signature.level
        if (
            _is_outranked(hit, e.symptoms)
            or (signature.warning and _stopped_otherwise(e.symptoms, signature.cause))
            or (signature.cause == "shm_too_small" and _has_ample_shm(e.facts))
        ):
            level = min(level, Level.POSSIBLE)
        if signature.cause != "unknown" or signature.symptom != "no_gpu" or e.no_gpu_lines:
            yield Hypothesis(
                signature.cause, level, signature.summary, (hit.line,), signature.remedy,
                signature.source, signature.case,
            )  # fmt: skip


def _is_outranked(hit: Hit, symptoms: Symptoms) -> bool:
    """Return whether a message is only in prose, while the last traceback shows another."""
    last = symptoms.last_printed
    if not hit.in_prose or not last or last == hit.line:
        return False
    if any(hit.line.number <= number <= last.number for number in symptoms.workaround_lines):
        return False
    if hit.signature.cause in ("package_mismatch", "library_mismatch") and _FROM_A_PACKAGE.search(
        last.lower
    ):
        return False
    return last in symptoms.unrelated or any(
        other.line == last and other.signature.level > Level.POSSIBLE for other in symptoms.hits
    )


def _has_ample_shm(facts: Facts) -> bool:
    """Return whether /dev/shm is large. torch blames it for every bus error even then."""
    sizes = [re.fullmatch(r"(\d+) ?g", fact.value) for fact in facts.all("shm_size")]
    ample = bool(sizes) and all(size and int(size[1]) >= _AMPLE_SHM_GIB for size in sizes)
    return ample and not any(says_fixed(line.lower) for line in facts.lines("shm_size"))


def _stopped_otherwise(symptoms: Symptoms, cause: Cause) -> bool:
    """Return whether the run ended in an exception that this cause does not explain."""
    if cause == "package_mismatch" and symptoms.exceptions:
        return not any(_FROM_A_PACKAGE.search(line.lower) for line in symptoms.exceptions)
    return symptoms.about_something_else


def _architecture(e: Evidence) -> Iterator[Hypothesis]:
    reasons = [e.setup.lacks_code(build) for build in e.setup.builds]
    if not reasons or not reasons[0]:
        return
    summary = reasons[0].reason
    if all(reasons):
        level = _architecture_level(e)
    else:
        summary, level = f"If this is the usual build of its release: {summary}", Level.POSSIBLE
    lines = e.kernel_error_lines + e.facts.lines("torch", "cuda", "gpu_arch", "arch_list")
    if not e.facts.get("cuda"):
        lines += e.facts.lines("torchvision_arch_list")
    yield Hypothesis("arch_unsupported", level, summary, lines, case="b-first-kernel")


def _architecture_level(e: Evidence) -> Level:
    """Rate the hypothesis that no build which fits the facts has code for the GPU."""
    if e.kernel_error_lines and not _has_newer_card(e):
        return (
            Level.CERTAIN
            if e.is_from_a_tool("cuda") or e.is_from_a_tool("arch_list")
            else Level.LIKELY
        )
    listed = {fact.value for fact in e.facts.all("gpu_arch") if fact.trust == Trust.LISTED}
    if e.kernel_error_lines or len(listed) > 1:
        return Level.POSSIBLE  # The first card may only drive the display.
    if e.no_gpu_lines and not e.is_from_a_tool("cuda"):
        return Level.POSSIBLE
    if e.gpu_error or (e.reports_no_error and not e.paste.search(_RUNS_FINE)):
        return Level.PLAUSIBLE
    return Level.POSSIBLE


def _has_newer_card(e: Evidence) -> bool:
    """Return whether a newer card is listed too. CUDA starts with the fastest."""
    cards = [fact for fact in e.facts.all("gpu_arch") if fact.trust >= Trust.LISTED]
    if not cards or cards[0].trust == Trust.PRINTED:
        return False
    return any(int(card.value[3:]) > int(cards[0].value[3:]) for card in cards)


def _named_toolkit(e: Evidence) -> Iterator[Hypothesis]:
    """Judge by the CUDA that the reporter names, where torch's own is not given."""
    named, failed = e.facts.value("system_cuda"), e.kernel_error_lines
    if not failed or not numbers(named) or e.facts.get("cuda") or e.facts.get("arch_list"):
        return
    if e.setup.builds and all(build.cuda != named for build in e.setup.builds):
        return
    if reason := e.setup.lacks_code(Build("", cuda=named, known=False)):
        summary = f"If torch was built with the CUDA that the report names: {reason.reason}"
        lines = failed + e.facts.lines("system_cuda", "gpu_arch")
        yield Hypothesis("arch_unsupported", Level.LIKELY, summary, lines, case="b-first-kernel")


def _extensions(e: Evidence) -> Iterator[Hypothesis]:
    if e.setup.build and e.setup.lacks_code(e.setup.build):
        return
    arch = e.setup.arch
    if not arch or not any(hit.signature.cause == "arch_unsupported" for hit in e.symptoms.hits):
        return
    for name in ("extension_arch_list", "torchvision_arch_list"):
        sass, ptx = split_arch_list(e.facts.value(name).split())
        if not sass or any(sass_serves(code, arch) for code in sass):
            continue
        if not any(ptx_serves(code, arch) for code in ptx):
            summary = "An extension was compiled for other GPUs than this one."
            lines = e.symptoms.lines_showing("kernel") + e.facts.lines(name, "gpu_arch")
            remedy = f"Rebuild it with TORCH_CUDA_ARCH_LIST={arch}."
            yield Hypothesis("arch_unsupported", Level.CERTAIN, summary, lines, remedy)


def _driver(e: Evidence) -> Iterator[Hypothesis]:
    build = e.setup.build
    needed = [e.setup.driver_needed(build) for build in e.setup.builds]
    works = e.facts.value("cuda_available") == "yes" or e.facts.get("gpu_in_use")
    if not build or not needed[0] or works or not (build.known or e.facts.get("cuda")):
        return
    summary = f"CUDA {build.cuda} needs driver {needed[0]} or later, and this one is older."
    quiet = e.reports_no_error and not e.symptoms.other_complaint
    level = Level.POSSIBLE
    if not all(needed):
        summary = f"If this is the usual build of its release: {summary}"
        if e.no_gpu_lines and e.facts.value("os") != "windows":
            level = Level.PLAUSIBLE
    elif e.no_gpu_lines:
        level = Level.STRONG
    elif e.is_from_a_tool("cuda") and (quiet or e.symptoms.lines_showing("kernel")):
        level = Level.LIKELY
    lines = e.no_gpu_lines + e.facts.lines("torch", "cuda", "driver", "driver_cuda")
    yield Hypothesis("driver_too_old", level, summary, lines, case="health")


def _cpu_build(e: Evidence) -> Iterator[Hypothesis]:
    lines = e.no_gpu_lines + e.facts.lines("torch", "cuda")
    if e.facts.value("cuda") == "cpu":
        summary = "The installed torch was built without CUDA."
        asked = any(fact.value != "cpu" for fact in e.facts.all("cuda")) or e.paste.lines_with(
            "cudatoolkit"
        )
        has_gpu = e.facts.lines("gpu_arch", "driver")
        if e.no_gpu_lines:
            yield Hypothesis("cpu_only_build", Level.CERTAIN, summary, lines, case="health")
        elif has_gpu or asked:
            quiet = e.reports_no_error and not e.symptoms.other_complaint
            level = Level.LIKELY if quiet or e.gpu_error else Level.POSSIBLE
            yield Hypothesis("cpu_only_build", level, summary, lines + has_gpu, case="health")
    elif e.no_gpu_lines and e.facts.value("os") == "windows" and not e.facts.get("cuda"):
        plain = e.is_from_a_tool("torch") and e.facts.value("installer") != "conda"
        summary = "On Windows a plain `pip install torch` gives a build without CUDA."
        level = Level.LIKELY if plain else Level.POSSIBLE
        yield Hypothesis("cpu_only_build", level, summary, lines, case="health")


def _access(e: Evidence) -> Iterator[Hypothesis]:
    if (
        not e.no_gpu_lines
        or e.facts.value("cuda") == "cpu"
        or e.paste.lines_with("not compiled with cuda")
    ):
        return
    if e.facts.value("container_gpus") == "no":
        # Without any driver, CUDA also calls the driver "insufficient".
        level = Level.STRONG if e.facts.get("driver_cuda") else Level.CERTAIN
        summary, names = "The container was started without access to the GPUs.", ["container_gpus"]
    elif e.facts.get("hidden_gpus"):
        level, names = Level.LIKELY, ["hidden_gpus"]
        summary = "CUDA_VISIBLE_DEVICES hides every GPU."
    elif e.facts.get("smi_fails"):
        level, names = Level.PLAUSIBLE, ["smi_fails"]
        summary = "nvidia-smi cannot reach a working driver either."
    elif e.is_from_a_tool("cuda"):
        level = Level.PLAUSIBLE if e.facts.lines("container", "no_driver") else Level.POSSIBLE
        names = ["cuda", "driver", "no_driver"]
        summary = "torch has CUDA and nothing shows the driver to be too old, yet no GPU is seen."
    elif e.facts.get("container"):
        level, names = Level.PLAUSIBLE, ["container"]
        summary = "No GPU is seen inside a container, which gets none unless it asks."
    else:
        return
    lines = e.no_gpu_lines + e.facts.lines(*names)
    yield Hypothesis("no_gpu_access", level, summary, lines, case="health")


def _memory(e: Evidence) -> Iterator[Hypothesis]:
    hits = (hit for hit in e.symptoms.hits if hit.signature.hides_memory)
    vague = tuple(hit.line for hit in hits if not _is_outranked(hit, e.symptoms))[:1]
    if not vague:
        return
    if sign := memory_pressure(e.paste, e.facts):
        summary = "A CUDA library failed while the GPU's memory was short."
        yield Hypothesis("out_of_memory", Level.LIKELY, summary, (*vague, sign), case="conv")
    else:
        summary = "This message can hide a full GPU. Nothing in the report shows one."
        yield Hypothesis("out_of_memory", Level.POSSIBLE, summary, vague)


def _shm(e: Evidence) -> Iterator[Hypothesis]:
    died = e.symptoms.lines_showing("worker")
    size = e.facts.value("shm_size").replace(" ", "")
    small = re.fullmatch(r"\d{1,3}m|\d{1,6}k|\d{1,9}", size)
    if not died or e.facts.get("ipc") or (size and not small):
        return
    if e.facts.get("container") or small:
        # A bus error is the mark of shared memory; a worker may die of anything.
        level = Level.LIKELY if small or e.paste.search("bus error", "sigbus") else Level.PLAUSIBLE
        if any(_PROGRAM_ERRORS.search(line.lower) for line in e.symptoms.unrelated):
            level = Level.POSSIBLE  # it died of that error
        summary = "A process died in a container, where /dev/shm is 64 MiB by default."
        lines = died + e.facts.lines("container", "shm_size")
        yield Hypothesis("shm_too_small", level, summary, lines, case="small-shm")


def _companions(e: Evidence) -> Iterator[Hypothesis]:
    torch, cuda = e.facts.value("torch"), e.facts.value("cuda")
    for name in ("torchvision", "torchaudio"):
        have, its_cuda = e.facts.value(name), e.facts.value(f"{name}_cuda")
        paired = [version for build in e.setup.builds if (version := getattr(build, name))]
        if have and paired and numbers(have)[:2] not in {numbers(v)[:2] for v in paired}:
            summary = f"{name} {have} does not belong to torch {torch}, which has {paired[0]}."
        elif (
            cuda
            and its_cuda
            and numbers(cuda)[:1] != numbers(its_cuda)[:1]
            and e.is_from_a_tool("cuda")
        ):
            summary = f"torch is built for CUDA {cuda}, and {name} for {its_cuda}."
        else:
            continue
        loading = any("importerror" in x.lower for x in e.symptoms.exceptions) or any(
            re.search(r"(?:os|attribute|runtime)error", x.lower) for x in e.symptoms.unrelated
        )
        blamed = loading and e.paste.search(
            rf"{name}[/\\](?:_|extension|lib|ops)", f"error: [^:]{{0,60}}{name}"
        )
        lines = e.facts.lines("torch", name, f"{name}_cuda")
        level = Level.LIKELY if blamed else Level.POSSIBLE
        yield Hypothesis("package_mismatch", level, summary, lines)
    extension = e.facts.value("extension_cuda")
    failed = e.paste.search("invalid device function")
    if failed and numbers(cuda) and extension and extension != cuda:
        yield Hypothesis(
            "package_mismatch",
            Level.LIKELY,
            f"An extension was compiled with CUDA {extension}, and torch with {cuda}.",
            (failed, *e.facts.lines("cuda", "extension_cuda")),
            f"Rebuild the extension with the nvcc of CUDA {cuda}.",
        )


def _program(e: Evidence) -> Iterator[Hypothesis]:
    for line in e.symptoms.unrelated[-1:]:
        if _PROGRAM_ERRORS.search(line.lower):
            summary = "The run ends in an ordinary Python error that no known set-up fault gives."
            yield Hypothesis("not_environment", Level.PLAUSIBLE, summary, (line,))


def _with_build_to_install(hypothesis: Hypothesis, e: Evidence) -> Hypothesis:
    setup = e.setup
    fixable = hypothesis.cause in ("arch_unsupported", "driver_too_old", "cpu_only_build")
    if (
        not fixable
        or hypothesis.remedy
        or not setup.build
        or not setup.build.torch
        or not setup.arch
    ):
        return hypothesis
    if better := smallest_change(setup.catalog, setup.build, setup.arch, setup.driver):
        if e.facts.value("os") == "windows":  # where the default index has only CPU builds
            better = replace(better, default=False)
        return replace(hypothesis, install=install_line(better))
    return hypothesis
