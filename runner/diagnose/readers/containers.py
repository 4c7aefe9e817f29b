"""Reads Dockerfiles, image tags, and how a container was started."""

import re

from runner.diagnose.facts import Facts, Rule, Trust
from runner.diagnose.text import Paste
from runner.diagnose.values import NUMBER

_TAG = r"[\w][\w.-]{0,80}(?<![.-])"
_CONTAINER = r"(?<![\w/])(?:docker|kubernetes|k8s|podman|singularity|apptainer|container)(?!\.py|_)"
_GPU_FLAGS = r"--gpus|--runtime[= ]nvidia|nvidia-docker|--device|--nv\b"

_RULES = (
    Rule("pytorch:", rf"\b(?P<image>(?:nvcr\.io/nvidia|pytorch)/pytorch:{_TAG})", Trust.WRITTEN),
    Rule("cuda:", rf"\b(?P<image>nvidia/cuda:{_TAG})", Trust.REQUESTED),
    Rule("from ", rf"^from (?P<image>[\w./-]{{1,100}}:{_TAG})(?: as \w+)?$", Trust.TAGGED),
    Rule("pytorch:", rf"pytorch/pytorch:(?P<torch>{NUMBER})-cuda(?P<cuda>{NUMBER})", Trust.TAGGED),
    Rule("pytorch:", rf"pytorch:\S{{0,30}}cuda(?P<image_cuda>{NUMBER})", Trust.TAGGED),
    Rule("pytorch:", rf"/pytorch:(?P<torch>{NUMBER})-py(?P<python>3\.\d+)", Trust.TAGGED),
    Rule("cuda:", rf"nvidia/cuda:(?P<image_cuda>{NUMBER})", Trust.TAGGED),
    Rule("python:", rf"from python:(?P<python>{NUMBER})", Trust.TAGGED),
    Rule("shm", r"shm[-_]size[\"']?[=: ]+[\"']?(?P<shm_size>\d{1,12} ?[kmg]?)", Trust.WRITTEN),
    Rule("/dev/shm", r"(?:shm|tmpfs) (?P<shm_size>\d{1,6}[kmg]) \S+ \S+ \d+% /dev/shm"),
    Rule(
        "/dev/shm",
        r"/dev/shm (?:(?:is|has|size|space|of|only|=) ){1,3}(?P<shm_size>\d{1,6} ?[mg])i?b?\b",
        Trust.WRITTEN,
    ),
    Rule("ipc", r"(?:--ipc[= ]|ipc: )\"?(?P<ipc>host)(?!.*\.\.\.$)", Trust.WRITTEN),
    Rule(
        "cuda_visible",
        r"cuda_visible_devices(?:'\])? ?[=:] ?(?P<hidden_gpus>-1|\"\"|''|[\"']-1)",
        Trust.WRITTEN,
    ),
)


def read(paste: Paste, facts: Facts) -> None:
    facts.apply(paste, _RULES)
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
