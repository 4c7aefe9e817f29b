"""The keys that say what to install beside torch: `packages` and `apt`."""

import re
from typing import Annotated

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import AfterValidator

from torch_matrix.spec import fields as f
from torch_matrix.spec.fields import Many
from torch_matrix.util.versions import axis_requirement


def _axis_name(name: str) -> str:
    if canonicalize_name(name) == "torch":
        raise ValueError("torch is an axis of its own\nGive its versions under `torch`.")
    return canonicalize_name(name)


def _axis_version(text: str) -> str:
    version = text.replace(" ", "")
    try:
        if not SpecifierSet(axis_requirement("", version)) or "===" in version:
            raise InvalidSpecifier
    except InvalidSpecifier:
        raise ValueError(
            f"{text!r:.80} is not a version\nWrite it like 1.26.4, 1.26, '<2', lowest or latest."
        ) from None
    return version


def _distinct(versions: list[str]) -> list[str]:
    if not versions:
        raise ValueError("an axis needs at least one version")
    return list(dict.fromkeys(versions))


PackageAxes = dict[
    Annotated[f.Name, AfterValidator(_axis_name)],
    Annotated[Many[Annotated[f.Text, AfterValidator(_axis_version)]], AfterValidator(_distinct)],
]


def _apt_package(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+:=~-]{1,200}", text):
        raise ValueError(f"{text!r:.80} is not a Debian package\nWrite it like ffmpeg or libgl1.")
    return text


#: A list of requirements for every environment, or a mapping with an axis for each package.
Packages = Annotated[list[str] | dict[str, list[str]], f.mapping_or(PackageAxes, Many[f.Package])]
AptPackage = Annotated[str, AfterValidator(_apt_package)]
