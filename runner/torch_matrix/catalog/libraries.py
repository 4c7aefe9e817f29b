"""Judges whether each library of an environment has code for a GPU."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torch_matrix.agent.binaries.survey import TORCH_LIBRARY, Library
from torch_matrix.catalog.cuda_names import sm_name, split_arch_list
from torch_matrix.catalog.rules import Judgement, ptx_serves, sass_serves
from torch_matrix.model.result import Stack
from torch_matrix.util.versions import numbers

#: `other_gpus` is for code that is made for other GPUs, and that is not meant to run on this one.
LibraryVerdict = Literal["native", "jit", "other_gpus", "partial", "unsupported"]
_BEST_FIRST: tuple[LibraryVerdict, ...] = ("native", "jit", "other_gpus", "partial", "unsupported")

#: NVIDIA's libraries, also where a wheel bundles them. They hold kernels for each GPU apart, and
#: some, such as cuFFT, in a form that cuobjdump does not see either. So none is said to lack a GPU.
_NVIDIAS = re.compile(
    r"lib(cu(blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv(jpeg|shmem|infer|rtc))"
)
#: The packages that compile some kernels for some GPUs only, and choose among them as they run.
_CHOOSERS = re.compile(
    r"torch|vllm|sgl(ang)?-kernel|(flashinfer|transformer-engine|faiss|fbgemm-gpu|mslk)(-.*)?"
    r"|torchao|natten|(tensorflow|jax-cuda|jaxlib|paddlepaddle|mxnet|tensorrt|onnxruntime).*"
)
_FLASH_ATTENTION_3 = re.compile(r"flash[-_]?att(entio)?n[-_]?3|[_/]fa3[_.]|hopper")
_NAMED_FOR_A_GPU = re.compile(r"(?<![a-z])sm_?\d{2,3}")
#: bitsandbytes ships a library for each CUDA, and loads one of those for torch's.
_FOR_ONE_CUDA = re.compile(r"libbitsandbytes_cuda(\d+)(\d)(?:_nocublaslt)?\.")


@dataclass(frozen=True)
class JudgedLibrary:
    library: Library
    verdict: LibraryVerdict
    #: What it has or lacks, as the rest of a sentence that starts with its file.
    detail: str

    @property
    def lacks_gpu(self) -> bool:
        return self.verdict in ("partial", "unsupported")


def extensions_in(stack: Stack) -> list[Library]:
    """Return the libraries with GPU code that an agent found beside torch."""
    return [Library(**fields) for fields in stack.get("extensions", ())]


def judge_libraries(libraries: Sequence[Library], arch: str, cuda: str = "") -> list[JudgedLibrary]:
    """Judge the libraries that a torch for this CUDA would load, besides its own."""
    others = [library for library in _for_cuda(libraries, cuda) if not is_torchs_own(library)]
    judged = [_judge_alone(library, arch) for library in others]
    served = {"torch", *(one.library.package for one in judged if one.verdict in ("native", "jit"))}
    variants = [one for one in judged if _cuda_of(one.library)]
    best = min(variants, key=lambda one: _BEST_FIRST.index(one.verdict), default=None)
    return [
        replace(one, verdict="other_gpus")
        if one.verdict == "unsupported" and _is_for_others(one.library, arch, served)
        else one
        for one in judged
        if one is best or one not in variants
    ]


def with_libraries(torch: Judgement, judged: Iterable[JudgedLibrary], arch: str) -> Judgement:
    """Return the judgement of a whole environment, given that of its torch."""
    lacking = [one for one in judged if one.lacks_gpu]
    if torch.verdict not in ("native", "jit") or not lacking:
        return torch
    names = list(dict.fromkeys(one.library.package for one in lacking))
    have = "has" if len(names) == 1 else "have"
    lacks = f"{', '.join(names)} {have} kernels with no code for {sm_name(arch)}."
    verdict = "partial" if torch.verdict == "native" else torch.verdict
    return Judgement(verdict, f"{torch.reason} But {lacks}")


def without_torch(judged: Sequence[JudgedLibrary], arch: str) -> Judgement:
    """Return the judgement of a package's libraries by themselves."""
    verdicts, gpu = {one.verdict for one in judged}, sm_name(arch)
    if not judged:
        return Judgement("cpu_only", "It has no library with GPU code.")
    name = judged[0].library.package
    if verdicts == {"other_gpus"} and is_nvidias(judged[0].library):
        return Judgement("unknown", f"{name} shows no code for {gpu}, and may keep it elsewhere.")
    if not verdicts & {"native", "jit", "partial"}:
        return Judgement("unsupported", f"{name} has no code for {gpu}.")
    if any(one.lacks_gpu for one in judged):
        return Judgement("partial", f"Some kernels of {name} have no code for {gpu}.")
    if "jit" in verdicts:
        return Judgement("jit", f"The driver must compile PTX of {name} for {gpu} at first use.")
    return Judgement("native", f"{name} has machine code for {gpu}.")


def is_torchs_own(library: Library) -> bool:
    """Whether a library holds torch's own kernels, which its build describes."""
    name = library.file.rpartition("/")[2]
    return library.package == "torch" and bool(TORCH_LIBRARY.fullmatch(name))


def is_nvidias(library: Library) -> bool:
    name = library.file.rpartition("/")[2]
    return library.package.startswith("nvidia-") or bool(_NVIDIAS.match(name))


def _judge_alone(library: Library, arch: str) -> JudgedLibrary:
    gpu, kernels = sm_name(arch), library.kernels
    verdicts = {targets: verdict_of(*split_arch_list(targets.split()), arch) for targets in kernels}
    lacking = {targets: kernels[targets] for targets, v in verdicts.items() if v == "unsupported"}
    if len(lacking) == len(kernels):
        return JudgedLibrary(library, "unsupported", f"has code only for {_names(kernels)}")
    counted = [verdicts[targets] for targets in _needed_everywhere(library, verdicts)]
    if "unsupported" in counted:
        share = f"{sum(lacking.values())} of its {sum(kernels.values())} groups of kernels"
        return JudgedLibrary(library, "partial", f"lacks {gpu} in {share}: {_names(lacking)} only")
    if "jit" in counted or "native" not in verdicts.values():
        return JudgedLibrary(library, "jit", f"runs on {gpu} through PTX, compiled at first use")
    return JudgedLibrary(library, "native", f"has machine code for {gpu}")


def _needed_everywhere(library: Library, verdicts: Mapping[str, LibraryVerdict]) -> list[str]:
    """Return the sets of targets whose kernels a library would use on any GPU."""
    if is_nvidias(library):
        return []
    general = [targets for targets in verdicts if not _is_specific(targets)]
    if _CHOOSERS.fullmatch(library.package) and general:
        return [max(general, key=lambda targets: len(targets.split()))]
    return general


def _is_for_others(library: Library, arch: str, served: set[str]) -> bool:
    """Whether a library that has no code for a GPU is one that is not meant to run on it."""
    name = f"{library.package}/{library.file}".lower()
    if is_nvidias(library) or _FLASH_ATTENTION_3.search(name):
        return True
    if all(map(_is_specific, library.kernels)):
        return True
    sass, ptx = split_arch_list(" ".join(library.kernels).split())
    needs_newer_gpu = numbers(arch) < min(map(numbers, (*sass, *ptx)))
    return library.package in served and (needs_newer_gpu or bool(_NAMED_FOR_A_GPU.search(name)))


def verdict_of(sass: Iterable[str], ptx: Iterable[str], arch: str) -> LibraryVerdict:
    """Judge kernels that have this machine code and PTX."""
    if any(sass_serves(code, arch) for code in sass):
        return "native"
    return "jit" if any(ptx_serves(code, arch) for code in ptx) else "unsupported"


def _is_specific(targets: str) -> bool:
    """Whether kernels use instructions that only one architecture or family has."""
    return all(name[-1] in "af" for name in targets.split())


def cudas_of(libraries: Iterable[Library]) -> list[str]:
    """Return the CUDA releases that some library is the variant for."""
    return sorted(set(map(_cuda_of, libraries)) - {""}, key=numbers)


def _cuda_of(library: Library) -> str:
    match = _FOR_ONE_CUDA.search(library.file)
    return f"{match[1]}.{match[2]}" if match else ""


def _for_cuda(libraries: Sequence[Library], cuda: str) -> list[Library]:
    """Leave out the variants for another CUDA: all but its own, or else those of its major."""
    cudas = cudas_of(libraries)
    of_major = [other for other in cudas if numbers(other)[:1] == numbers(cuda)[:1]]
    kept = [cuda] if cuda in cudas else of_major or cudas
    return [library for library in libraries if _cuda_of(library) in ("", *kept)]


def _names(kernels: Iterable[str]) -> str:
    sass, ptx = split_arch_list(" ".join(kernels).split())
    return " ".join([*map(sm_name, sass), *(f"compute_{a.replace('.', '')}" for a in ptx)])
