"""Checks the values of matrix.yaml and case.yaml, and brings each to one spelling.

Whatever passes here is safe to write into a Dockerfile, a command or a file name. A check raises
ValueError with the error on the first line and the remedy on the second.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    TypeAdapter,
    model_validator,
)
from pydantic_core import PydanticCustomError

from torch_matrix import catalog
from torch_matrix.settings import IMAGE_NAME
from torch_matrix.util.files import parse_size
from torch_matrix.util.redact import has_credentials, without_credentials
from torch_matrix.util.versions import is_range

T = TypeVar("T")


class Section(BaseModel):
    """A mapping whose keys are fixed. A key left empty counts as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                context = {"key": key, "known": known}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        return {key: value for key, value in data.items() if value is not None}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _matching(pattern: str | re.Pattern[str], what: str, remedy: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()) or not text.strip().isascii():
            raise ValueError(f"{text!r:.80} is not {what}\n{remedy}")
        return text.strip()

    return check


def torch_version(text: str) -> str:
    return _matching(
        r"latest|(lowest|nightly|\d{1,3}(\.\d{1,3}){1,2}((a|b|rc|\.dev|\.post)\d{1,9})?)"
        r"(\+(cpu|cu\d{2,3}))?",
        "a torch version",
        "Write it like 2.1.2, 1.10 (its newest patch), 1.7.1+cu101, lowest, latest or nightly.",
    )(text.strip().lower().removeprefix("v"))


def _python_version(text: str) -> str:
    pattern = r"lowest|latest|3\.([6-9]|[1-9]\d)(\.\d{1,2})?"
    return _matching(pattern, "a Python from 3.6 on", "Write it like 3.10.")(text)


def _or_range(check: Callable[[str], str]) -> AfterValidator:
    """Take a range such as `>=2.4` too."""
    return AfterValidator(
        lambda text: _version_range(text) if is_range(text.strip()) else check(text)
    )


def cuda_version(text: str) -> str:
    if text.strip().lower() == "default":
        return ""
    try:
        return catalog.parse_cuda(text)
    except ValueError:
        raise ValueError(
            f"{text!r:.80} is not a CUDA version\nWrite it like 10.2, cu102 or cpu."
        ) from None


def _cudnn(text: str) -> str:
    if text.strip().lower() in ("bundled", "default"):
        return ""
    if re.fullmatch(r"[0-9]{4,5}", text):
        return catalog.cudnn_from_int(int(text))
    remedy = "Write it like 8.9, 9.1.0.70 or bundled."
    return _matching(r"\d{1,2}(\.\d{1,3}){0,3}", "a cuDNN version", remedy)(text)


def gpu_label(text: str) -> str:
    """Return `cpu`, an architecture as `sm_86`, or a name as it was typed."""
    text = text.strip()
    if text.lower() in ("cpu", "none"):
        return "cpu"
    if arch := catalog.parse_arch(text):
        return catalog.sm_name(arch)
    return _matching(r"\w[\w ().-]{0,79}", "a GPU", "Write it like V100, RTX 3080 or sm_86.")(text)


def requirement(text: str) -> str:
    try:
        if not text.strip().isprintable():
            raise InvalidRequirement
        parsed = Requirement(text.strip())
    except InvalidRequirement:
        raise ValueError(
            f"{without_credentials(text)!r:.80} is not a package requirement\n"
            "Write it like torchvision, numpy<2 or name @ URL."
        ) from None
    if parsed.url:
        public_url(parsed.url, parsed.name)
    return str(parsed)


def public_url(url: str, owner: str) -> str:
    """Check the URL of a package. The `git@` of ssh is a name, and no secret."""
    if has_credentials(url.replace("ssh://git@", "ssh://", 1)):
        raise ValueError(
            f"the URL of {owner} holds credentials, which would land in images\n"
            "Serve it from an index, and put the credentials in PIP_EXTRA_INDEX_URL."
        )
    if not url.isprintable() or " " in url:
        raise ValueError(f"the URL of {owner} is not valid\nPercent-encode its spaces.")
    return url


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (size := parse_size(value)):
        raise ValueError(f"{value!r:.80} is not a size\nWrite it like 64m or 1g.")
    return size


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smh]?)", value.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{value!r:.80} is not a length of time\nWrite it like 120, 90s or 5m.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def _version_range(text: str) -> str:
    """Parse a specifier. A plain version stands for its series: `1.10` is `==1.10.*`."""
    text = text.strip()
    if re.match(r"(?i)sm_?\d", text):
        text = catalog.parse_arch(text) or text
    elif re.fullmatch(r"(?i)cu\d+|cpu", text):
        text = cuda_version(text)
    if text == "cpu":
        return text
    try:
        return str(SpecifierSet(f"=={text}.*" if re.fullmatch(r"\d+(\.\d+)*", text) else text))
    except InvalidSpecifier:
        raise ValueError(
            f'{text!r:.80} is not a range of versions\nWrite it like 1.12.0 or ">=1.6,<2".'
        ) from None


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("a value cannot hold a NUL character")
    return text


def is_image_path(text: str) -> bool:
    """Return whether `image` is an Apptainer file or folder, and not a name in a registry."""
    return text.startswith(("/", "./", "../", "~/")) or text.endswith((".sif", "/"))


def _image(text: str) -> str:
    if is_image_path(text) and text.isprintable():
        return text
    remedy = "Write it like registry/name:tag, or for Apptainer file.sif or ./folder."
    return _matching(IMAGE_NAME, "an image's name", remedy)(text.removeprefix("docker://"))


def mapping_or(mapping: Any, other: Any) -> PlainValidator:
    """Check a mapping as one type and all else as another. A union's errors would name both."""
    adapter = cache(lambda is_mapping: TypeAdapter(mapping if is_mapping else other))
    return PlainValidator(lambda value: adapter(isinstance(value, dict)).validate_python(value))


def _checked(pattern: str | re.Pattern[str], what: str, remedy: str) -> AfterValidator:
    return AfterValidator(_matching(pattern, what, remedy))


Many = Annotated[list[T], BeforeValidator(_as_list)]
Text = Annotated[str, AfterValidator(_text)]
Torch = Annotated[str, AfterValidator(torch_version)]
Cuda = Annotated[str, AfterValidator(cuda_version)]
Cudnn = Annotated[str, AfterValidator(_cudnn)]
GpuLabel = Annotated[str, AfterValidator(gpu_label)]
Package = Annotated[str, AfterValidator(requirement)]
VersionRange = Annotated[str, AfterValidator(_version_range)]
Size = Annotated[int, BeforeValidator(_size)]
Seconds = Annotated[float, BeforeValidator(_seconds)]
BackendName = Annotated[Literal["docker", "local", "apptainer"], BeforeValidator(_lower)]
Source = Annotated[Literal["wheel", "conda"], BeforeValidator(_lower)]
Python = Annotated[str, AfterValidator(_python_version)]
TorchOrRange = Annotated[str, _or_range(torch_version)]
PythonOrRange = Annotated[str, _or_range(_python_version)]
Name = Annotated[
    str, _checked(r"\w[\w.+-]{0,99}", "a name", "Use up to 100 letters, digits and . _ + -")
]
Image = Annotated[str, AfterValidator(_image)]
VariableName = Annotated[
    str, _checked(r"[A-Za-z_]\w*", "a variable's name", "Use letters, digits and _.")
]
