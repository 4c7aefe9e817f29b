"""Applies the rules under `exclude`. A rule applies where every key that it has matches."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet

from torch_matrix.catalog import gpu_matches, parse_cuda
from torch_matrix.model.environment import Environment
from torch_matrix.spec.matrix_file import Exclusion
from torch_matrix.util.versions import axis_requirement, in_series, is_range, numbers


def globbed(name: str, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches. Brackets are literal, as in `lstm[length=6553*]`."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)


def gpu_is(wanted: str, name: str, arch: str) -> bool:
    if "cpu" in (wanted, name):
        return wanted == name
    return wanted == name or gpu_matches(wanted, name, arch)


def excludes_environment(rules: Sequence[Exclusion], env: Environment) -> bool:
    return any(not rule.gpu and not rule.case and _matches(rule, env) for rule in rules)


def cell_rules(rules: Sequence[Exclusion], env: Environment) -> list[Exclusion]:
    """Return the rules that exclude only some GPUs or cases from this environment."""
    return [rule for rule in rules if (rule.gpu or rule.case) and _matches(rule, env)]


def excludes_cell(rules: Sequence[Exclusion], gpu: str, arch: str, case: str, label: str) -> bool:
    return any(
        (not rule.gpu or any(gpu_is(wanted, gpu, arch) for wanted in rule.gpu))
        and (not rule.case or globbed(case, rule.case) or globbed(label, rule.case))
        for rule in rules
    )


def _version_is(version: str, wanted: str) -> bool:
    """Return whether the value of a package's axis is `wanted`, or lies in its series or range."""
    if version == wanted:
        return True
    if not numbers(version) or wanted in ("latest", "lowest"):
        return False
    return SpecifierSet(axis_requirement("", wanted)).contains(version, prereleases=True)


def _matches(rule: Exclusion, env: Environment) -> bool:
    build = env.build

    def is_value(axis: str, version: str, text: str) -> bool:
        if is_range(text):
            return bool(version) and SpecifierSet(text).contains(version, prereleases=True)
        return in_series(version, text) or f"{axis}{{{text}}}" in env.identity

    def torch_is(text: str) -> bool:
        series, _, tag = text.partition("+")
        is_it = ".dev" in env.torch if series == "nightly" else is_value("torch", env.torch, series)
        return is_it and (not tag or parse_cuda(tag) == env.cuda)

    cudnn = env.cudnn or (build.cudnn if build else "")
    verdicts = [
        [torch_is(text) for text in rule.torch],
        [env.cuda == cuda if cuda else bool(build and build.default) for cuda in rule.cuda],
        [in_series(cudnn, text) if text else not env.cudnn for text in rule.cudnn],
        [is_value("py", env.python, text) for text in rule.python],
        [env.backend == backend for backend in rule.backend],
        [bool(build and build.source == source) for source in rule.source],
        [globbed(env.name, [name]) for name in rule.name],
        *(
            [_version_is(env.package_axes.get(name, ""), wanted) for wanted in versions]
            for name, versions in rule.packages.items()
        ),
    ]
    stated = [verdict for verdict in verdicts if verdict]
    return all(map(any, stated)) and bool(stated or rule.gpu or rule.case)
