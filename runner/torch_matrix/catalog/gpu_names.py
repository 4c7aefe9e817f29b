"""Compares GPU names as people type them with the names that drivers print.

A name is a set of words. Some say which product it is (`3080`, `ti`) and must agree exactly. The
rest only narrow it down (`pcie`, `32gb`, `laptop`) and may be left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from torch_matrix.catalog.cuda_names import parse_arch, sm_name
from torch_matrix.catalog.model import GpuModel

_NOISE = {"nvidia", "geforce", "tesla", "quadro", "grid", "rtx", "gtx", "gt", "gpu", "generation"}
_EDITIONS = {"ti", "super", "ada", "pro", "titan", "x", "xp", "v", "pascal", "thor"}
_SYNONYMS = {"mobile": "laptop", "notebook": "laptop", "hbm3": "sxm5"}
_GLUED = re.compile(r"(nvidia|geforce|tesla|quadro|titan|rtx|gtx|gt(?=\d)|super|laptop|pcie)")
_MODEL = re.compile(r"[a-z]{1,2}\d+[a-z]?|\d{3,4}[a-z]{0,2}")


@dataclass(frozen=True)
class _Name:
    product: frozenset[str]
    details: frozenset[str]

    def covers(self, other: "_Name") -> bool:
        same_product = bool(self.product) and self.product == other.product
        return same_product and self.details <= other.details


@lru_cache(maxsize=1024)
def _read(text: str) -> _Name:
    text = _GLUED.sub(r" \1 ", text[:200].lower())
    text = re.sub(r"(?<=\d)(ti|ada)\b", r" \1", text)
    text = re.sub(r"\b(\d{4})s\b", r"\1 super", text)
    text = re.sub(r"\b(\d{4})d\b", r"\1 d", text)
    text = re.sub(r"\b(\d+) ?g(?:i?b)?\b", r"\1gb", text)
    text = re.sub(r"\b(k\d0)[cm]\b", r"\1", text)
    words = [_SYNONYMS.get(word, word) for word in re.findall(r"[a-z0-9]+", text)]
    words = [word for word in words if word not in _NOISE]
    words += ["sxm" for word in words if word.startswith("sxm")]
    models = [word for word in words if _MODEL.fullmatch(word) and not word.endswith("gb")]
    product = frozenset(models[:1]) | _EDITIONS.intersection(words)
    return _Name(product, frozenset(words) - product)


def gpu_matches(wanted: str, name: str, arch: str) -> bool:
    """Return whether a GPU with this name and compute capability is the one `wanted`."""
    if wanted_arch := parse_arch(wanted):
        return wanted_arch == parse_arch(arch)
    if wanted.strip().lower() == name.strip().lower():
        return bool(name.strip())
    return _read(wanted).covers(_read(name))


def find_model(models: Sequence[GpuModel], text: str) -> GpuModel | None:
    """Return the model that `text` names, or what several of one kind have in common."""
    if arch := parse_arch(text):
        family = next((model.family for model in models if model.arch == arch), "")
        return GpuModel(sm_name(arch), arch, family)
    wanted = _read(text)
    for model in models:
        if model.name.lower() == text.strip().lower():
            return model
    same_product = [model for model in models if wanted.product == _read(model.name).product]
    if not wanted.product or not same_product:
        return None
    if exact := [model for model in same_product if _read(model.name) == wanted]:
        return exact[0]
    covered = [model for model in same_product if wanted.covers(_read(model.name))]
    if len({model.arch for model in covered or same_product}) > 1:
        return None
    if not covered:
        # A form that has no row, such as a laptop's: the chip is the same, the memory may not be.
        return replace(same_product[0], name=text.strip(), memory_gb=())
    if len(covered) == 1:
        return covered[0]
    first, *others = (re.split(r"[ -]", model.name) for model in covered)
    name = " ".join(word for word in first if all(word in other for other in others))
    sizes = sorted({size for model in covered for size in model.memory_gb})
    name = name if _read(name) == wanted else text.strip()
    return replace(covered[0], name=name, memory_gb=tuple(sizes))


def similar_names(models: Sequence[GpuModel], text: str) -> list[str]:
    """Return up to three names of which `text` may be a misspelling."""
    from difflib import get_close_matches

    names = {" ".join(sorted(_read(model.name).product)): model.name for model in models[::-1]}
    wanted = " ".join(sorted(_read(text).product)) or text[:200].lower()
    return [names[key] for key in get_close_matches(wanted, names, cutoff=0.7)]
