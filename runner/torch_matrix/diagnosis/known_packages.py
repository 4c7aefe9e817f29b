"""Loads what is known about the packages around torch, from packages.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class KnownPackage:
    """Describes one entry of packages.yaml."""

    name: str
    compiled: bool = False
    published: bool = True
    pinned_by_torch: bool = False
    modules: Sequence[str] = ()
    imports: Sequence[str] | None = None
    apt: Sequence[str] = ()
    added: Mapping[str, Sequence[str]] = field(default_factory=dict)
    removed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    instead: Mapping[str, str] = field(default_factory=dict)
    script: str = ""
    advice: str = ""
    for_gpu: str = ""

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    def lifetime(self, path: str) -> tuple[str, str]:
        """Return the releases that added and removed a name such as `torch.xpu`; "" if unknown."""
        added, removed = (
            next((v for v, names in changes.items() if path.partition(".")[2] in names), "")
            for changes in (self.added, self.removed)
        )
        return added, removed


@cache
def read_table(name: str) -> Any:
    """Return the contents of one of this folder's YAML files."""
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def known_packages() -> dict[str, KnownPackage]:
    return {name: KnownPackage(name, **row) for name, row in read_table("packages.yaml").items()}


def package_of(module: str) -> str:
    """Return the package that a top-level module belongs to. An unknown one keeps its name."""
    owners = (p.name for p in known_packages().values() if module.lower() in (p.module, *p.modules))
    return next(owners, module)
