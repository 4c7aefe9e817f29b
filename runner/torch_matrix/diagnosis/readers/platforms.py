"""Reads the platform and container of a report, and whether the reporter wants a GPU at all."""

import re

from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.readers.wording import trust_in
from torch_matrix.diagnosis.text import Paste
from torch_matrix.util.versions import numbers

_CONTAINER = (
    r"(?<![\w/])(?<!without )(?<!not use )(?<!n't use )(?<!not using )(?<!not in )"
    r"(?:docker|kubernetes|k8s|podman|singularity|apptainer|container)(?!\.py|_)"
)
_GPU_FLAGS = r"--gpus|--runtime[= ]nvidia|nvidia-docker|--device|--nv\b"
_JETSONS = ("sm_53", "sm_62", "sm_72", "sm_87")
_WISHES = {
    "wants_cpu": (
        r"\b(?:want|need|like|prefer|trying|how)(?: only)? to (?:\w+ ){1,4}?(?:the |my )?cpu\b"
        r"|cpu\b[^.,]{0,30}on purpose|(?:deliberately|intentionally) [^.,]{0,30}\bcpu\b|只想用 ?cpu"
        r"|\b(?:i|we)(?: am|'m)? (?:do not|don't|not) (?:need|want|using) (?:the |a )?(?:gpu|cuda)"
    ),
    "has_no_gpu": (
        r"\b(?:i|we|laptop|machine|pc|computer|server) "
        r"(?:ha(?:s|ve) no|without|do(?:es)?(?: not|n't) have) (?:an? )?(?:nvidia )?gpu\b(?! acc)"
    ),
}
#: Before a sign: "it works if I don't use the GPU", "in the container I have no GPU".
_NOT_OUTRIGHT = re.compile(r"(?:\b(?:if|when|not|container|docker|pod|ssh)\b|n't )[^.,;]*$")


def read(paste: Paste, facts: ReportedFacts) -> None:
    _read_container(paste, facts)
    nvidia = facts.lines("gpu_arch", "driver", "driver_cuda")
    has_cuda = numbers(facts.value("cuda")) and facts.all("cuda")[0].trust > Trust.WRITTEN
    # Beside anything of NVIDIA's, a Mac is only where the reporter sits.
    is_x86 = paste.lines_with("x86_64") or facts.value("os") == "windows"
    ruled_out = {"mac": nvidia or has_cuda, "amd": nvidia, "has_no_gpu": nvidia, "arm": is_x86}
    signs = {
        name: row["sign"] for name, row in read_table("platforms.yaml").items() if "sign" in row
    }
    for name, pattern in (signs | _WISHES).items():
        for line, match in paste.scan(" ", pattern) if not ruled_out.get(name) else ():
            doubtful = name in _WISHES and _NOT_OUTRIGHT.search(line.lower[: match.start()])
            if not doubtful and trust_in(line.lower, *match.span()) == Trust.WRITTEN:
                facts.add("wants_cpu" if name == "has_no_gpu" else name, "yes", line, Trust.WRITTEN)
    if facts.value("gpu_arch") in _JETSONS:
        facts.add("jetson", "yes", nvidia[0], Trust.WRITTEN)


def _read_container(paste: Paste, facts: ReportedFacts) -> None:
    for index in paste.lines_with(" run "):
        if not re.search(r"(?:docker|podman) (?:container )?run ", paste.lines[index].lower):
            continue
        line = paste.command_at(index)
        command = line.lower
        if not command.endswith("..."):  # as NGC's banner ends the command that it recommends
            asked = re.search(_GPU_FLAGS, command)
            facts.add("container_gpus", "yes" if asked else "no", line, Trust.WRITTEN)
    if named := paste.search(_CONTAINER):
        facts.add("container", "yes", named, Trust.WRITTEN)
    if image := facts.get("image") or facts.get("ngc_release"):
        facts.add("container", "yes", image.line, Trust.WRITTEN)
