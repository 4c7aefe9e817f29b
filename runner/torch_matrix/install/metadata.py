"""Learns what a package requires from its build backend, on a copy, in a Python without torch."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from email.parser import HeaderParser
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torch_matrix.agent.metadata_hook import TORCH_VERSION
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError
from torch_matrix.install import failures
from torch_matrix.install.dependencies import build_tools
from torch_matrix.install.source import Source
from torch_matrix.install.target import Target
from torch_matrix.install.toolchain import Toolchain
from torch_matrix.install.wheel import is_torch, run_backend
from torch_matrix.settings import Settings
from torch_matrix.spec.declared.records import Metadata
from torch_matrix.util.files import digest, write_atomically
from torch_matrix.util.redact import public_text
from torch_matrix.util.versions import minor

#: Build backends end a marker with the test for the extra.
_EXTRA = re.compile(r'(?:^| and )extra == "([^"]+)"$')


def metadata_for(source: Source, settings: Settings, target: Callable[[], Target]) -> Metadata:
    """Return a package's metadata. It is kept until a file that the backend read changes."""
    record = settings.cache("installs") / f"metadata-{digest(source.folder)}.json"
    with suppress(OSError, ValueError, TypeError, KeyError):
        kept = json.loads(record.read_bytes())
        if kept["state"] == source.state(kept["inputs"]):
            return Metadata(**kept["metadata"])
    built = target()
    with Hold(settings, "installs"):
        answer = _ask(source, built)
    metadata = _parsed(answer)
    # Some file systems report no opening at all.
    inputs = [name for name in source.files if name in answer["opens"] or not answer["opens"]]
    kept = {"inputs": inputs, "state": source.state(inputs), "metadata": asdict(metadata)}
    write_atomically(record, json.dumps(kept))
    return metadata


def _ask(source: Source, target: Target) -> dict[str, Any]:
    """Ask, and again each time that the backend turns out to need a package."""
    requires, may_ask = list(source.build_system.requires), True
    while True:
        tools = build_tools(target, source.name, [t for t in requires if not is_torch(t)])
        answer = run_backend("metadata_hook.py", source, target, tools, Toolchain(), may_ask)
        if "metadata" in answer:
            return answer
        if answer.get("requires"):
            requires, may_ask = requires + answer["requires"], False
        elif old := failures.older_tools(answer.get("error", ""), requires):
            requires += old
        else:
            reason = answer.get("error") or f"exit status {answer['code']}"
            raise BuildError(f"its build backend failed: {public_text(reason)}")


def _parsed(answer: dict[str, Any]) -> Metadata:
    fields = HeaderParser().parsestr(answer["metadata"])
    extras = fields.get_all("Provides-Extra", [])
    lists: dict[str, list[str]] = {"": [], **{canonicalize_name(name): [] for name in extras}}
    for requirement in _valid(fields.get_all("Requires-Dist", [])):
        if minor(TORCH_VERSION) in str(requirement.specifier):
            requirement.specifier = SpecifierSet()
        marker, requirement.marker = str(requirement.marker or ""), None
        extra = _EXTRA.search(marker)
        rest = marker[: extra.start()] if extra else marker
        text = f"{requirement} ; {rest}" if rest else str(requirement)
        lists.setdefault(canonicalize_name(extra[1]) if extra else "", []).append(text)
    return Metadata(
        name=fields["Name"],
        python=fields.get("Requires-Python", ""),
        dependencies=lists.pop(""),
        extras=lists,
        tests_require=list(map(str, _valid(answer.get("tests_require", [])))),
        imports=answer["stand_ins"],
    )


def _valid(texts: list[str]) -> list[Requirement]:
    """Parse requirements. Nothing checks `tests_require`, so it may hold comments and options."""
    requirements = []
    for text in texts:
        with suppress(InvalidRequirement):
            requirements.append(Requirement(text))
    return requirements
