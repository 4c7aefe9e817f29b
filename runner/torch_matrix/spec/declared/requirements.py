"""Reads a project's requirements file as pip does."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torch_matrix.errors import InputError
from torch_matrix.spec.document import read_text
from torch_matrix.spec.fields import public_url, requirement
from torch_matrix.util.redact import has_credentials
from torch_matrix.util.versions import package_name

_URL = re.compile(r"(git\+\w+|https?)://")
_TORCH_INDEX = re.compile(r".*/whl(/nightly|/test|/lts/[\d.]+)?(/(cpu|cu\d+|rocm[\d.]+))?")
_PYPI = re.compile(r"https?://pypi\.(python\.)?org/simple")
#: conda's own packages, which `pip freeze` lists and no index has in these versions.
_CONDA_ONLY = re.compile(
    r"(ana)?conda(-.*)?|(lib)?mamba(py)?|menuinst|mkl-(fft|random|service)|navigator-updater"
    r"|pycosat|ruamel-yaml-conda"
)


@dataclass
class Requirements:
    """What some files ask to have installed, and from where."""

    packages: list[str] = field(default_factory=list)
    #: The pages of `--find-links`.
    links: list[str] = field(default_factory=list)
    #: Lines that were left out, and why.
    notes: list[str] = field(default_factory=list)
    #: Requirements that are only a URL. Their names are known once they are built.
    urls: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    #: A lock file's pins, which need no resolving.
    locked: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    #: PyTorch's own indexes. As one of `indexes`, they would decide every environment's CUDA.
    torch_indexes: list[str] = field(default_factory=list)
    #: The packages that a freeze lists by a path, and so without their versions.
    without_version: list[str] = field(default_factory=list)
    #: The Pythons that it is for, as a specifier.
    python: str = ""
    #: The extras of the project itself that a line such as `-e .[test]` asks for.
    own_extras: list[str] = field(default_factory=list)
    #: The one that its authors use, as `3.9`.
    chosen_python: str = ""
    #: The files in pip's format that were read, and the line of each requirement in them.
    files: list[Path] = field(default_factory=list, compare=False)
    lines: dict[str, tuple[Path, int]] = field(default_factory=dict, compare=False)
    #: A requirement or a page -> where it is written, as `FILE:LINE`.
    places: dict[str, str] = field(default_factory=dict, compare=False)

    def add(self, text: str, where: str, to: list[str] | None = None) -> None:
        """Check a requirement, and add it to `packages` or to another of the lists."""
        try:
            checked = requirement(text)
        except ValueError as error:
            message, _, remedy = str(error).partition("\n")
            raise InputError(f"{where}: {message}", remedy) from None
        (self.packages if to is None else to).append(checked)
        self.places[checked] = where

    def choose_python(self, version: str) -> None:
        if match := re.match(r"3\.\d+", version):
            self.chosen_python = match[0]

    def add_index(self, url: str, where: str) -> None:
        url = url.rstrip("/")
        if not _is_plain_url(url):
            self.notes.append(
                f"{where}: the index is left out, since its URL may hold credentials. "
                "Set PIP_EXTRA_INDEX_URL to it."
            )
        elif _TORCH_INDEX.fullmatch(url):
            self.torch_indexes.append(url)
        elif not _PYPI.fullmatch(url):
            self.indexes.append(url)


def read_requirements(path: Path, found: Requirements) -> None:
    """Add the contents of a file, and of the files that it includes, to `found`."""
    read_lines(read_text(path).splitlines(), path, found)


def read_lines(
    lines: Iterable[str], path: Path, found: Requirements, are_numbered: bool = True
) -> None:
    """Add lines in the format of a requirements file. They are those of `path`, or some of them."""
    _read(lines, path, found, found.packages, (), are_numbered)
    has_paths = _replace_conda_paths(found, path)
    pinned = {package_name(text) for text in found.packages if "==" in text}
    if has_paths or "conda" in pinned or {"mkl-fft", "mkl-random", "mkl-service"} <= pinned:
        _leave_out_condas_own(found, path)


def _read(
    lines: Iterable[str],
    path: Path,
    found: Requirements,
    to: list[str],
    within: tuple[Path, ...],
    are_numbered: bool = True,
) -> None:
    import pip_requirements_parser as pip

    if path.resolve() in within:
        raise InputError(f"{path} includes itself")
    found.files.append(path)
    parse_line = pip.get_line_parser()
    for line in pip.preprocess("\n".join(lines).expandtabs(1)):
        if isinstance(line, pip.CommentLine):
            continue
        where = f"{path.name}:{line.line_number}" if are_numbered else path.name
        try:
            package, options, words = parse_line(line.line)
        except (pip.OptionParsingError, ValueError):  # Perhaps an option that only uv has.
            package, options, words = parse_line("")
            if not line.line.startswith("-"):
                package = line.line
        indexes = [*filter(None, [options.index_url]), *options.extra_index_urls]
        if package or options.editables:
            text = package or " ".join([options.editables[0], *words])
            before = len(to)
            is_folder = not package or _is_folder(text.strip(), path.parent)
            _add_requirement(text.strip(), where, found, to, is_folder)
            for added in to[before:] if are_numbered else ():
                found.lines.setdefault(added, (path, line.line_number))
            if options.find_links or indexes:
                found.notes.append(f"{where}: as in pip, a page or an index needs its own line.")
        elif options.requirements or options.constraints:
            first = (options.requirements or options.constraints)[0]
            name = " ".join([first.lstrip("="), *words])
            if "://" in name:
                raise InputError(
                    f"{where}: a file is not read from a URL", "Save it, and name that."
                )
            inner = found.packages if options.requirements else found.constraints
            text = read_text(path.parent / name)
            _read(text.splitlines(), path.parent / name, found, inner, (*within, path.resolve()))
        elif indexes or (options.find_links and all(map(_is_plain_url, options.find_links))):
            for url in indexes:
                found.add_index(url, where)
            for url in filter(_is_plain_url, options.find_links):
                found.links.append(url)
                found.places[url] = where
        else:
            flag = re.findall(r"--[\w-]*|-\w?", line.line)[0]  # Its value may hold a password.
            remedy = " Set PIP_FIND_LINKS to it." if options.find_links else ""
            found.notes.append(f"{where}: {flag} is left out.{remedy}")


def _is_folder(text: str, beside: Path) -> bool:
    """Return whether pip would take a line for a folder: one that exists, and has a slash."""
    name = text.partition("[")[0]
    return ("/" in name or name == "..") and os.path.isdir(beside / name)


def _add_requirement(
    text: str, where: str, found: Requirements, to: list[str], is_folder: bool
) -> None:
    if own := re.fullmatch(r"\./?(?:\[(.*)\])?", text):
        found.own_extras += (own[1] or "").replace(",", " ").split()
        found.notes.append(f"{where}: the project is not installed from here; `install` does that.")
    elif _URL.match(text):
        _add_url(text, where, found, to)
    elif is_folder and not _URL.search(text):
        found.notes.append(f"{where}: {text:.80} is left out; `install` builds a folder.")
    elif text.startswith(("./", "../", "/", "file:")):
        raise InputError(
            f"{where}: {text!r:.80} is a path, which is not installed from a requirements file",
            "Give a folder to `install`. Name a wheel's package, and its folder in PIP_FIND_LINKS.",
        )
    elif re.fullmatch(r"[\w.-]+=[\w.]+=\w+", text):
        raise InputError(
            f"{where}: {text!r:.80} is a conda package, which pip cannot read",
            "Write an environment.yml with `conda env export`, and name it under `from`.",
        )
    elif re.fullmatch(r"pkg[-_]resources==0\.0\.0", text):
        found.notes.append(f"{where}: {text} is left out; only Ubuntu's `pip freeze` has it.")
    else:
        found.add(text, where, to)


def _add_url(text: str, where: str, found: Requirements, to: list[str]) -> None:
    """Add `URL` or `URL; MARKER`, under its package's name where the URL tells it."""
    url, _, marker = (part.strip() for part in text.partition("; "))
    try:
        marker = f" ; {Marker(marker)}" if marker else ""
        fragment = parse_qs(urlsplit(url).fragment)
        public_url(url, "a requirement")
    except (InvalidMarker, ValueError) as error:
        message, _, remedy = str(error).partition("\n")
        raise InputError(f"{where}: {message}", remedy) from None
    name = fragment.get("egg", [wheel_of(url)[0]])[0]
    if name:
        name = re.sub(r"(==|-\d+\.).*", "", name)  # Old freezes have a version there.
        url = re.sub(r"egg=[^&]*&?", "", url).rstrip("#&")
        found.add(f"{name} @ {url}{marker}", where, to)
    elif to is found.packages:
        found.urls.append(url + marker)


def wheel_of(url: str) -> tuple[str, str]:
    """Return the package and the version of the wheel at a URL; empty if it is no wheel."""
    try:
        name, version, *_ = parse_wheel_filename(unquote(urlsplit(url).path).rpartition("/")[2])
    except (InvalidWheelFilename, ValueError):
        return "", ""
    return name, str(version)


def _replace_conda_paths(found: Requirements, path: Path) -> bool:
    """Take from the index what `pip freeze` lists by the folder in which conda built it.

    Return whether there was any.
    """
    replaced = {}
    for text in found.packages:
        url = Requirement(text).url or ""
        if url.startswith("file:") and not os.path.exists(unquote(urlsplit(url).path)):
            version = wheel_of(url)[1]
            replaced[text] = package_name(text) + (f"=={version}" if version else "")
    if not replaced:
        return False
    found.without_version += [text for text in replaced.values() if "==" not in text]
    found.packages[:] = [replaced.get(text, text) for text in found.packages]
    found.notes.append(
        f"{path.name}: the paths of {len(replaced)} of its packages are not on this machine, so "
        "they come from the index, in any version. `pip list --format=freeze` keeps the versions."
    )
    return True


def _leave_out_condas_own(found: Requirements, path: Path) -> None:
    left_out = [name for name in map(package_name, found.packages) if _CONDA_ONLY.fullmatch(name)]
    found.packages[:] = [text for text in found.packages if package_name(text) not in left_out]
    if left_out:
        found.notes.append(f"{path.name}: only conda has {', '.join(left_out)}; left out.")


def _is_plain_url(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[\w./:%+~-]+", text)) and not has_credentials(text)
