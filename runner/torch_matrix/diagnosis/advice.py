"""Computes a hypothesis's remedy for the reporter's setting, and the command that installs it."""

import re
import shlex
from dataclasses import replace

from torch_matrix.catalog import companion_requirement, install_line, sm_name
from torch_matrix.diagnosis.consistency import Cure, cures_of
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.hypotheses import Hypothesis, Versions
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.text import Line
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.util.versions import axis_requirement, minor, numbers

#: A sentence in which an error says what to do, less those that torch adds to every error.
_OWN_ADVICE = re.compile(
    r"(?:^|[.:!] )((?:please|use|try|set|consider|make sure|you (?:can|should|must|need to))"
    r" (?!(?:report|file|open|submit|see|refer|check the) |torch_?(?:logs|dynamo)|suppress )"
    r".{10,240}?)(?:\.(?: |$)|$)",
    re.IGNORECASE,
)
_LABELS = {"cuda": "CUDA", "python": "Python"}


def with_advice(hypothesis: Hypothesis, e: Evidence) -> Hypothesis:
    cause = hypothesis.cause
    # Without its +cu, pip would take any build of that release as already installed.
    build = replace(hypothesis.build, default=False) if hypothesis.build else None
    build = build or _better_build(hypothesis, e)
    if build and e.table.own:  # The table may know a better one, or that this one fails.
        hypothesis = replace(hypothesis, releases=[{"torch": build.torch, "cuda": build.cuda}])
        build = None
    cures = cures_of(hypothesis, e)
    platforms = (row for name, row in read_table("platforms.yaml").items() if e.setup.is_on(name))
    fitted = next((e.setup.advice(row[cause]) for row in platforms if cause in row), "")
    parts = [hypothesis.remedy, _in_words(cures), fitted]
    if not hypothesis.remedy and not fitted:
        parts[0] = _general_remedy(hypothesis, e)
    if cause == "arch_unsupported" and e.compiles_for_gpu and (cuda := e.setup.first_cuda_for_gpu):
        parts.append(f"Compiling for {sm_name(e.setup.arch)} takes CUDA {cuda} or later.")
    install = ""
    if cures and not e.setup.is_foreign:
        build, install = _command(cures[0], e)
    elif build:
        install = _torch_command(build, {}, e)
    remedy = " ".join(filter(None, [*parts, _python_needed(build, e)]))
    if (own := e.setup.build) and own.known and own.source == "wheel":
        # PyTorch Geometric's advice names a page of wheels, one for each series of torch.
        remedy = remedy.replace("TORCH+CUDA", f"{minor(own.torch)}.0+{own.variant}")
    return replace(hypothesis, remedy=remedy, install=install)


def _better_build(hypothesis: Hypothesis, e: Evidence) -> Build | None:
    """Return the build to install, where the fault is that of torch's own build."""
    setup, cause = e.setup, hypothesis.cause
    if "cuda" not in hypothesis.blamed or (cause == "arch_unsupported" and not setup.arch):
        return None
    if cause == "cpu_only_build" and setup.may_be_cpu:
        return setup.better_build() or setup.build  # No CUDA is stated, so it is one with CUDA.
    return setup.better_build(e.compiles_for_gpu)


def own_advice(error: Line, e: Evidence) -> str:
    """Quote what an error itself advises; "" if it advises nothing."""
    for line in e.paste.message_at(error):
        if match := _OWN_ADVICE.search(line.text):
            return f'The error itself says: "{"".join(filter(str.isprintable, match[1]))}."'
    return ""


def _general_remedy(hypothesis: Hypothesis, e: Evidence) -> str:
    """Return the remedy where neither the message nor the platform has one."""
    has_none = hypothesis.cause in ("unknown", "not_environment") and hypothesis.evidence
    quoted = own_advice(hypothesis.evidence[0], e) if has_none else ""
    return quoted or e.setup.advice(read_table("causes.yaml")[hypothesis.cause]["remedy"])


def _python_needed(build: Build | None, e: Evidence) -> str:
    python = e.facts.value("python")
    if not build or not build.pythons or not python or python in build.pythons:
        return ""
    pythons = [version for version in build.pythons if not version.endswith("t")]
    return f"torch {build.torch} needs Python {pythons[0]} to {pythons[-1]}, and this is {python}."


def _in_words(cures: list[Cure]) -> str:
    sentences = []
    for start, is_seen in (("Seen to pass", True), ("Releases to try", False)):
        changes = [_change(cure.versions) for cure in cures if bool(cure.seen_in) == is_seen]
        if changes:
            sentences.append(f"{start}: {', or '.join(changes)}.")
    return " ".join(sentences)


def _change(versions: Versions) -> str:
    def words(name: str, version: str) -> str:
        if version == "latest":
            return f"the latest {name}"
        return f"{_LABELS.get(name, name)}{'' if version[0] in '<>' else ' '}{version}"

    return " with ".join(words(name, version) for name, version in versions.items())


def _command(cure: Cure, e: Evidence) -> tuple[Build | None, str]:
    """Return the torch that a cure installs, and its command. Companions come from its index."""
    versions = {name: v for name, v in cure.versions.items() if name not in _LABELS}
    exact, build = cure.seen_in or cure.versions, e.setup.build
    if exact.get("torch") and exact.get("cuda"):
        build = e.setup.catalog.find_build(exact["torch"], exact["cuda"])
    elif "torch" in versions:
        build = e.setup.closest_build(versions["torch"])
    if build and build.known and set(versions) <= {"torch", *COMPANIONS}:
        return build, _torch_command(build, versions, e)
    words = [name if v == "latest" else axis_requirement(name, v) for name, v in versions.items()]
    upgrade = ["-U"] if "latest" in versions.values() else []
    return None, shlex.join(["pip", "install", *upgrade, *words]) if words else ""


def _torch_command(build: Build, cure: Versions, e: Evidence) -> str:
    """Return the command that installs a build, with the companions that the reporter has."""
    if build.source == "conda":
        return " ".join([install_line(build), *(name for name in COMPANIONS if name in cure)])
    # The default index has only CPU builds for Windows, and to pip 2.5.1+cpu satisfies ==2.5.1.
    tagged = any("+cu" in line.lower for line in e.facts.lines("torch")) and cure
    is_needed = tagged or e.setup.is_on("windows") or e.facts.value("cuda") == "cpu"
    if is_needed and numbers(build.torch) >= (1, 8, 1):  # Before, no default build had a tag too.
        build = replace(build, default=False)
    hosted = e.setup.is_on("kaggle") or e.setup.is_on("colab")
    names = [name for name in COMPANIONS if hosted or name in cure or e.facts.get(name)]
    return " ".join([install_line(build), *(companion_requirement(build, n) or n for n in names)])
