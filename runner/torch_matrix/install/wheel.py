"""Builds a source's wheel inside an environment, against its torch, and caches it."""

import base64
import json
import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torch_matrix.agent.installing import SOURCE
from torch_matrix.backends.launch import Layers
from torch_matrix.backends.process import merged
from torch_matrix.build.downloads import locked
from torch_matrix.errors import BuildError
from torch_matrix.install import editable, failures, toolchain
from torch_matrix.install.folders import make_once
from torch_matrix.install.source import Source
from torch_matrix.install.target import Target
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest
from torch_matrix.util.redact import Redactor
from torch_matrix.util.text import without_escapes
from torch_matrix.util.versions import minor, package_name

_CACHE = "installs"
_RECORD = "record.json"
#: Compilers and torch's build helpers read these.
_COMPILER_VARIABLES = (
    "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "CMAKE_ARGS",
    "CUDA_HOME", "CUDA_PATH", "TORCH_CUDA_ARCH_LIST", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS",
)  # fmt: skip
#: These tell setuptools-scm, hatch-vcs and their like the version, since the copy has no .git.
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)

#: Returns a folder with the packages that a build needs beyond the environment.
ProvideTools = Callable[[Sequence[str]], Path]


@dataclass(frozen=True)
class Wheel:
    """A wheel in the cache, and what it was built from."""

    path: str
    #: The files that its build read, and `Source.state` of them.
    inputs: list[str]
    state: str
    #: The variables that its build read, and a digest of their values.
    variables: list[str]
    values: str
    #: Its version, if that came from git.
    git_version: str
    #: For each top-level name that can be imported from the source, its folder there.
    sources: dict[str, str]
    #: Those of its files that are plain copies of files under such a folder.
    copies: list[str]

    def holds(self, source: Source, env: Environment) -> bool:
        """Return whether building again would give the same."""
        return (
            os.path.exists(self.path)
            and self.values == _values(self.variables, env)
            and self.state == source.state(self.inputs)
            and (not self.git_version or self.git_version == source.git_version)
        )


def is_our_wheel(path: str, settings: Settings) -> bool:
    """Return whether a package's origin is a wheel that matrix has built."""
    return Path(path).is_relative_to(settings.cache_dir / _CACHE)


def wheel_for(source: Source, target: Target, tools: ProvideTools, is_editable: bool) -> Wheel:
    """Return the wheel, built or cached. An editable one outlasts edits to its modules."""
    check_python(source.name, source.requires_python, target)
    archs = sorted({gpu.arch for gpu in target.gpus}) if source.has(".cu") else []
    cache, identity = target.settings.cache(_CACHE), (source.folder, is_editable)
    own = cache / f"wheel-{digest(identity, target.key, target.env.packages.apt, archs)}"
    # A setup.py may choose its requirements by the version of Python.
    python = minor(target.facts.python) if (source.folder / "setup.py").exists() else ""
    # An optional extension that did not compile in one environment may do so in the next.
    shared = own if source.may_compile else cache / f"wheel-{digest(identity, python)}"
    # Other environments wait for a wheel that they will probably share.
    with locked(shared, target.cancel):
        for record in (path for at in (own, shared) for path in at.glob(f"*/{_RECORD}")):
            wheel = Wheel(**json.loads(record.read_bytes()))
            if wheel.holds(source, target.env):
                return wheel
        source.digest_of(source.files)  # Before the copy, so that an edit during the build counts.
        answer = _build(source, target, tools)
        is_pure = answer["wheel"].endswith("py3-none-any.whl") and not answer["imported_torch"]
        return _store(answer, shared if is_pure else own, source, target, is_editable)


def check_python(name: str, wanted: str, target: Target) -> None:
    """Raise if the environment's Python is not one that the project supports, as pip would."""
    python = target.facts.python
    try:
        is_supported = SpecifierSet(wanted).contains(python.rstrip("+"), prereleases=True)
    except InvalidSpecifier:
        return
    if not is_supported:
        raise BuildError(
            f"{name} needs Python {wanted}, and {target.env.name} has {python}",
            "Give `python`, or exclude this environment.",
        )


def _build(source: Source, target: Target, tools: ProvideTools) -> dict[str, Any]:
    """Build, and again each time that the build turns out to need a package or a compiler."""
    requires, may_ask = list(source.build_system.requires), True
    chain = toolchain.Toolchain()
    while True:
        folder = tools([text for text in requires if not is_torch(text)])
        lacks_nvcc = toolchain.lacks_nvcc(target) and not chain.has_nvcc
        wants_nvcc = lacks_nvcc and bool(target.gpus) and source.has(".cu")
        target.report(f"building {source.name}")
        answer = run_backend("build_hooks.py", source, target, folder, chain, may_ask, wants_nvcc)
        log = Redactor(target.env.set_variables)(without_escapes(answer["log"]))
        failed_for_cuda = bool(answer["code"]) and failures.needs_cuda(log)
        if answer["lacked_compiler"] and not chain.has_compiler:
            chain = toolchain.with_compiler(chain, target, source.name)
        elif (wants_nvcc and answer.get("imported_torch")) or (lacks_nvcc and failed_for_cuda):
            chain = toolchain.with_nvcc(chain, target, source.name)
        elif answer.get("requires"):
            requires, may_ask = requires + answer["requires"], False
        elif "content" in answer:
            return answer
        elif old := failures.older_tools(log, requires):
            requires += old
        elif new := failures.newer_tools(log, requires, target.facts):
            requires += new
        else:
            error = failures.failure_of(source.name, log, answer["code"])
            if failed_for_cuda:
                remedy = "It needs a CUDA build of torch, and the CUDA toolkit of that version."
                raise BuildError(error.message, remedy, log)
            raise error


def run_backend(
    script: str,
    source: Source,
    target: Target,
    tools: Path,
    chain: toolchain.Toolchain,
    may_ask: bool,
    stop_for_torch: bool = False,
) -> dict[str, Any]:
    """Have one of the agent's scripts call the build backend, in a copy of the source."""
    defaults = toolchain.cuda_defaults(target) if source.has(".cu") else {}
    if source.git_version:
        defaults |= dict.fromkeys(_VERSION_VARIABLES, source.git_version)
    task = {
        "script": script,
        "folder": os.path.relpath(source.folder, source.root),
        "backend": source.build_system.backend,
        "backend_path": source.build_system.backend_path,
        "may_ask": may_ask,
        "stop_for_torch": stop_for_torch,
        "defaults": defaults,
        "variables": chain.variables,
        "path": [str(prefix / "bin") for prefix in chain.prefixes],
    }
    files = {f"{SOURCE}/{name}": path for name, path in source.files.items()}
    gpus = [gpu for gpu in target.gpus if gpu.uuid] if source.has(".cu") else []
    return target.run(task, files, Layers([tools], tools=chain.prefixes), gpus)


def _store(
    answer: dict[str, Any], parent: Path, source: Source, target: Target, is_editable: bool
) -> Wheel:
    content = base64.b64decode(answer["content"])
    name, opens = Path(answer["wheel"]).name, answer["opens"]
    folder = parent / os.urandom(8).hex()

    def make(partial: Path) -> None:
        (partial / name).write_bytes(content)
        with zipfile.ZipFile(partial / name) as archive:
            sources, copies = editable.find_sources(archive, source) if is_editable else ({}, {})
        inputs = list(source.files)
        if opens:  # Some file systems report no opening at all.
            # A file that was opened only to be copied is imported from the source in any case.
            copied = {file for file in copies.values() if opens.get(file) == 1}
            inputs = [file for file in source.files if file in opens and file not in copied]
        variables = sorted({*answer["variables"], *_COMPILER_VARIABLES, *_VERSION_VARIABLES})
        is_from_git = name.split("-")[1] == source.git_version
        wheel = Wheel(
            path=str(folder / name),
            inputs=inputs,
            state=source.state(inputs),
            variables=variables,
            values=_values(variables, target.env),
            git_version=source.git_version if is_from_git else "",
            sources=sources,
            copies=list(copies),
        )
        (partial / _RECORD).write_text(json.dumps(asdict(wheel)))

    parent.mkdir(exist_ok=True)
    return Wheel(**json.loads((make_once(folder, target, make) / _RECORD).read_bytes()))


def _values(names: Sequence[str], env: Environment) -> str:
    variables = merged({} if env.kind.is_container else os.environ, env.variables)
    return digest([variables.get(name) for name in names])


def is_torch(requirement: str) -> bool:
    try:
        return package_name(requirement) == "torch"
    except InvalidRequirement:
        return False  # uv says what is wrong with it.
