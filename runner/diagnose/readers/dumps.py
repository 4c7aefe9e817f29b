"""Reads the dumps of collect_env, mmcv, mmengine, detectron2, Hugging Face, nvidia-smi and nvcc.

No pattern is tied to the start of a line or to its alignment, so log prefixes do no harm.
"""

import re

from runner.diagnose.facts import Facts, Rule, Trust
from runner.diagnose.text import Paste
from runner.diagnose.values import DRIVER, NUMBER, VERSION

_IS = r" ?[:=]? ?"
_ANSWER = r"(?P<cuda_available>true|false|yes|no)\b"

_RULES = (
    # torch.utils.collect_env
    Rule("pytorch version", rf"pytorch version ?: ?(?P<torch>{VERSION})(?![\w.]| ?(?:or|and|,))"),
    Rule("used to build", rf"cuda used to build pytorch{_IS}(?P<cuda>{NUMBER}|none)"),
    Rule("could not collect", r"nvidia driver version: (?P<no_driver>could not collect)"),
    Rule("used to build", rf"rocm used to build pytorch{_IS}(?P<rocm>{NUMBER})"),
    Rule("+rocm", rf"\+rocm(?P<rocm>{NUMBER})"),
    Rule("runtime version", rf"cuda runtime version ?: ?(?P<nvcc_cuda>{NUMBER})"),
    Rule(
        "python version", rf"python (?:version|revision) ?: ?(?P<python>{NUMBER})(?! ?(?:or|and))"
    ),
    Rule("available", rf"(?:cuda|gpu)[ _](?:is )?available\??{_IS}{_ANSWER}"),
    Rule("libcudnn", r"^\S*libcudnn\.so\.(?P<system_cudnn>\d+\.\d+\.\d+)$"),
    Rule("cudnn version", r"cudnn version: \S*libcudnn\.so\.(?P<system_cudnn>\d+\.\d+\.\d+)"),
    Rule(
        "os",
        r"\bos(?: \([^)]{0,20}\))?:? (?:microsoft )?"
        r"(?P<os>win|nt\b|mac|darwin|linux|ubuntu|centos|debian|red hat)",
    ),
    Rule("platform", r"platform:? (?P<os>win|linux|darwin|macos)"),
    # torch.__config__.show(), as mmcv, mmengine and detectron2 print it
    Rule("cuda runtime", rf"(?:^|- )cuda runtime (?P<cuda>{NUMBER})"),
    Rule("cuda_version=", rf"\bcuda_version=(?P<cuda>{NUMBER}),"),
    Rule("cudnn_version=", rf"\bcudnn_version=(?P<cudnn>{NUMBER}),", Trust.LISTED),
    Rule("use_cuda=", r"build settings.*\buse_cuda=(?P<cuda_off>0|off)\b"),
    Rule("nvcc architecture", r"nvcc architecture flags:? (?P<arch_list>.*)"),
    Rule("pytorch", rf"\bpytorch:? (?P<torch>{VERSION}) ?@"),
    Rule("pytorch: ", rf"(?:^|- |\] )pytorch: (?P<torch>{VERSION})$", Trust.LISTED),
    Rule("torchvision arch", r"torchvision arch flags (?P<torchvision_arch_list>[\d., +ptx]+)"),
    Rule("detectron2 arch", r"detectron2 arch flags (?P<extension_arch_list>[\d., +ptx]+)"),
    Rule("cuda compiler", rf"cuda compiler:? (?:cuda )?(?P<extension_cuda>{NUMBER})"),
    Rule("(arch=", r"\(arch=(?P<gpu_arch>\d+\.\d)\)"),
    # sys.version
    Rule(
        "python",
        rf"python:? (?P<python>{NUMBER})\S* (?:\((?:default|main|tags|v\d)|packaged by|anaconda)",
    ),
    Rule("(tags/v", rf"\(tags/v(?P<python>{NUMBER})"),
    Rule("[msc v", r"\[(?P<os>msc) v"),
    # transformers, diffusers, accelerate; DeepSpeed's ds_report; Lightning
    Rule(
        "version (",
        rf"pytorch version \([^)]{{0,20}}\?\){_IS}(?P<torch>{VERSION})(?: \({_ANSWER})?",
    ),
    Rule("torch version ..", rf"torch version \.+ (?P<torch>{VERSION})"),
    Rule("cuda version ..", rf"torch cuda version \.+ (?P<cuda>{NUMBER}|none)"),
    Rule("nvcc version", rf"nvcc version[ .:]+(?P<nvcc_cuda>{NUMBER})"),
    Rule("pytorch_version", rf"pytorch_version\"?: \"?(?P<torch>{VERSION})"),
    # nvidia-smi, /proc/driver/nvidia/version, nvcc
    Rule("driver version", rf"driver version ?: ?(?P<driver>{DRIVER})"),
    Rule("nvidia-smi", rf"nvidia-smi (?P<driver>{DRIVER})\S* (?!is|has)", Trust.LISTED),
    Rule("driver version", rf"driver version: \S+ cuda version: (?P<driver_cuda>{NUMBER})"),
    Rule("kernel module", rf"kernel module (?:for \S+ )?(?P<driver>{DRIVER})"),
    Rule("mib", r"(?P<gpu_memory>\d{1,6} ?mib ?/ ?\d{3,6} ?mib)"),
    Rule("release", rf"compilation tools,? release (?P<nvcc_cuda>{NUMBER})"),
)

#: An expression typed at a prompt, the fact that it prints, and the form of its value.
_PROMPTS = (
    ("torch.__version__", "torch", VERSION),
    ("torchvision.__version__", "torchvision", VERSION),
    ("torch.version.cuda", "cuda", rf"{NUMBER}|none"),
    ("cudnn.version", "cudnn", r"\d{4,5}\b"),
    ("cuda.is_available", "cuda_available", "true|false"),
    ("get_arch_list", "arch_list", r"\[.sm_[^\]]+\]"),
    ("get_device_capability", "gpu_arch", r"\(\d+, \d\)"),
)


def read(paste: Paste, facts: Facts) -> None:
    facts.apply(paste, _RULES)
    if paste.lines_with("built with") or paste.lines_with("nvcc architecture"):
        facts.apply(paste, [Rule("cudnn ", rf"(?:^|- )cudnn (?P<cudnn>{NUMBER})(?: \(built| -|$)")])
    if off := facts.get("cuda_off"):
        facts.add("cuda", "cpu", off.line, Trust.LISTED)
    if paste.lines_with("driver_version"):
        facts.apply(paste, [Rule(", ", rf"(?:^|, )(?P<driver>(?=\d+\.){DRIVER})(?:,|$)")])
    for expression, name, form in _PROMPTS:
        _read_prompt(paste, facts, expression, name, form)
    _read_printed_row(paste, facts)


def _read_printed_row(paste: Paste, facts: Facts) -> None:
    """Read the line of values that follows `print(torch.__version__, torch.version.cuda)`."""
    for index in paste.lines_with("print(torch"):
        asked = paste.lines[index].lower.rpartition("print(")[2].split(",")
        for below in paste.lines[index + 1 : index + 2]:
            values = below.lower.split()
            if len(asked) != len(values) or len(asked) < 2:
                continue
            for argument, value in zip(asked, values, strict=True):
                for expression, name, form in _PROMPTS:
                    if expression in argument and re.fullmatch(form, value):
                        facts.add(name, value, below, Trust.PRINTED)


def _read_prompt(paste: Paste, facts: Facts, expression: str, name: str, form: str) -> None:
    """Read an expression's value from the same line, or from one of the next few."""
    beside = re.compile(
        rf"{re.escape(expression)}(?:\(\d?\))?[)\"' ]*(?:[:=#>-]+|is|gives|returns|prints|shows"
        r"|outputs|says)?"
        rf"[ \"']*({form})"
    )
    alone = re.compile(rf"(?:out ?\[\d+\]: |# ?)?[\"']?({form})[\"']?$")
    for index in paste.lines_with(expression):
        line = paste.lines[index]
        if re.search(r"\b(?:if|assert) ", line.lower) and name != "cuda_available":
            continue
        if match := beside.search(line.lower):
            facts.add(name, match[1], line, Trust.PRINTED)
            continue
        for below in paste.lines[index + 1 : index + (2 if form.endswith("false") else 7)]:
            if (match := alone.match(below.lower)) and facts.add(
                name, match[1], below, Trust.PRINTED
            ):
                break
