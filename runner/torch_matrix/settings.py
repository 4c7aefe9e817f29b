"""Loads site settings: what differs between networks and machines, and so is not in matrix.yaml."""

import configparser
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from torch_matrix.errors import InputError
from torch_matrix.util.files import parse_size
from torch_matrix.util.redact import without_credentials

TORCH_INDEX = "https://download.pytorch.org/whl"
DEFAULT_BASE_IMAGE = "debian:bookworm-slim"
IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
GPU_ATTACHMENTS = ("auto", "runtime", "cdi", "devices")
CACHE_MARK = "# Made by matrix."
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "all_proxy")


@dataclass(frozen=True)
class Settings:
    """Holds this machine's cache folder, package sources and network settings."""

    cache_dir: Path
    #: The cache's budget in bytes, which may be infinite. None leaves it to the size of the disk.
    cache_size: float | None = None
    base_image: str = DEFAULT_BASE_IMAGE
    build_network: str = ""
    #: URLs may hold credentials. "" is the tool's own default.
    index: str = field(default="", repr=False)
    extra_indexes: tuple[str, ...] = field(default=(), repr=False)
    find_links: tuple[str, ...] = field(default=(), repr=False)
    torch_index: str = field(default=TORCH_INDEX, repr=False)
    conda_mirror: str = field(default="", repr=False)
    proxies: dict[str, str] = field(default_factory=dict, repr=False)
    ca_bundle: Path | None = None
    gpu_attachment: str = "auto"
    #: Seconds without a byte before a download counts as stalled.
    stall_timeout: int = 60
    #: Whether image builds take their wheels from this machine's cache.
    share_wheels: bool = True

    @property
    def source_urls(self) -> tuple[str, ...]:
        """Return every index and mirror, with its credentials."""
        own = (self.index, self.torch_index, self.conda_mirror)
        return (*own, *self.extra_indexes, *self.find_links)

    @property
    def indexes(self) -> list[str]:
        """Return the site's indexes and pages without credentials, for fingerprints."""
        urls = (self.index, *self.extra_indexes, *self.find_links)
        return [without_credentials(url) for url in urls if url]

    @property
    def verify(self) -> str | bool:
        """Return the `verify` of requests: the site's CA bundle, or True for the usual one."""
        return str(self.ca_bundle) if self.ca_bundle else True

    def cache(self, name: str) -> Path:
        """Return a folder in the cache, tagged so that backups and project copies skip it."""
        folder = self.cache_dir / name
        tag = folder / "CACHEDIR.TAG"
        if not tag.exists():
            ours = not folder.is_dir() or not any(folder.iterdir())  # `clean` goes by the tag.
            folder.mkdir(parents=True, exist_ok=True)
            if ours:
                tag.write_text(f"Signature: 8a477f597d28d172789f06886806bc55\n{CACHE_MARK}\n")
        return folder

    def channel(self, name: str) -> str:
        is_mirrored = self.conda_mirror and "://" not in name
        return f"{self.conda_mirror.rstrip('/')}/{name}" if is_mirrored else name


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    def first(*names: str) -> str:
        return next((environ[name].strip() for name in names if environ.get(name)), "")

    pip = _pip_config(environ)
    base_image = first("MATRIX_BASE_IMAGE") or DEFAULT_BASE_IMAGE
    if not IMAGE_NAME.fullmatch(base_image):
        raise InputError(f"MATRIX_BASE_IMAGE is {base_image!r}, which is not an image's name")
    attachment = first("MATRIX_GPU_ATTACH") or "auto"
    if attachment not in GPU_ATTACHMENTS:
        raise InputError(
            f"MATRIX_GPU_ATTACH is {attachment!r}", f"Use one of {', '.join(GPU_ATTACHMENTS)}."
        )
    if (engine := environ.get("MATRIX_ENGINE", "")) not in ("", "docker", "podman"):
        raise InputError(f"MATRIX_ENGINE is {engine!r}", "Use docker or podman.")
    stall = first("MATRIX_STALL_TIMEOUT", "UV_HTTP_TIMEOUT") or "60"
    if not stall.isdecimal() or not int(stall):
        raise InputError(f"MATRIX_STALL_TIMEOUT is {stall!r}", "Give a whole number of seconds.")
    ca_bundle = first("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT") or pip.get("cert", "")
    if ca_bundle and not Path(ca_bundle).is_file():
        raise InputError(f"the CA bundle {ca_bundle} does not exist", "Correct SSL_CERT_FILE.")
    extra = first("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")
    links = first("UV_FIND_LINKS").replace(",", " ") or first("PIP_FIND_LINKS")
    cache_home = Path(first("XDG_CACHE_HOME") or "~/.cache")
    settings = Settings(
        cache_dir=Path(first("MATRIX_CACHE_DIR") or cache_home / "matrix").expanduser().absolute(),
        cache_size=_cache_size(first("MATRIX_CACHE_SIZE")),
        base_image=base_image,
        build_network=first("MATRIX_BUILD_NETWORK"),
        index=first("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
        or pip.get("index-url", ""),
        extra_indexes=tuple(
            re.sub(r"^[\w-]+=", "", url)
            for url in (extra or pip.get("extra-index-url", "")).split()
        ),
        find_links=tuple(link for link in links.split() if "://" in link or Path(link).exists()),
        torch_index=first("MATRIX_TORCH_INDEX").rstrip("/") or TORCH_INDEX,
        conda_mirror=first("MATRIX_CONDA_MIRROR"),
        proxies={name: value for name in _PROXIES if (value := first(name, name.upper()))},
        ca_bundle=Path(ca_bundle) if ca_bundle else None,
        gpu_attachment=attachment,
        stall_timeout=int(stall),
        share_wheels=first("MATRIX_SHARE_WHEELS").lower() not in ("0", "false", "no", "off"),
    )
    for url in settings.source_urls:
        try:
            _ = urlsplit(url).port
        except ValueError:  # Its message may hold part of a password.
            raise InputError(
                "the URL of a package index or mirror is not valid",
                "Check its port, and percent-encode a password: / is %2F.",
            ) from None
    return settings


def _cache_size(text: str) -> float | None:
    if not text:
        return None
    if text.lower() == "unlimited":
        return math.inf
    if (size := parse_size(text)) < 1 << 20:  # A forgotten unit would empty the cache.
        raise InputError(
            f"MATRIX_CACHE_SIZE is {text!r:.80}, which is not a size of 1M or more",
            "Write it like 500M or 30G, or as `unlimited`.",
        )
    return size


def _pip_config(environ: Mapping[str, str]) -> dict[str, str]:
    """Read pip's configuration, which uv ignores and company machines come with."""
    home = Path.home()
    files = [
        Path("/etc/pip.conf"),
        home / ".pip/pip.conf",
        Path(environ.get("XDG_CONFIG_HOME") or home / ".config") / "pip/pip.conf",
        Path(sys.prefix) / "pip.conf",
        Path(environ.get("PIP_CONFIG_FILE") or os.devnull),
    ]
    parser = configparser.RawConfigParser()
    try:
        parser.read(files, encoding="utf-8")
    except (configparser.Error, UnicodeError):
        return {}
    sections = [name for name in ("global", "install") if parser.has_section(name)]
    return {key.replace("_", "-"): value for name in sections for key, value in parser.items(name)}
