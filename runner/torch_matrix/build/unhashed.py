"""Finds wheels on the pages that list PyTorch's builds before 1.11.

Those pages have no hashes, so uv would download a wheel once for its metadata and once for its
hash, with no progress shown. matrix downloads it first, and gives uv the file.
"""

import html
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urljoin

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torch_matrix.build.downloads import Download
from torch_matrix.build.recipe import link_pages, recipe_for
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import minor


def wheels_without_hashes(env: Environment, settings: Settings) -> list[Download]:
    """Return the pinned wheels of torch and its companions, if their page gives no hash."""
    pages = link_pages(env, settings.torch_index)
    if env.build is None or len(pages) == len(env.packages.links) or not pages[0].endswith(".html"):
        return []
    steps = recipe_for(env, settings).steps
    pins = {
        (parsed.name, str(parsed.specifier).removeprefix("=="))
        for text in (text for step in steps for text in step.requirements)
        if text.startswith("torch") and (parsed := Requirement(text)).name in ("torch", *COMPANIONS)
    }
    pythons = (f"cp{minor(env.python).replace('.', '')}", "py3")
    found = {}
    for url in _links(pages[0], settings.stall_timeout, settings.ca_bundle):
        with suppress(InvalidWheelFilename):
            name, version, _, tags = parse_wheel_filename(Download(url).name)
            fits = any(
                tag.interpreter in pythons
                and (tag.platform == "any" or tag.platform.endswith(f"linux_{env.build.machine}"))
                for tag in tags
            )
            if fits and (name, str(version)) in pins and "#sha256=" not in url:
                found[str(name)] = Download(url)
    return list(found.values()) if "torch" in found else []


@cache
def _links(page: str, timeout: int, ca_bundle: Path | None) -> list[str]:
    """Return a page's links. If it cannot be read, there are none, and uv will say why."""
    import requests

    try:
        response = requests.get(page, timeout=timeout, verify=str(ca_bundle) if ca_bundle else True)
        response.raise_for_status()
    except OSError:
        return []
    targets = re.findall(r"""href=["']([^"']+)""", response.text)
    return [without_credentials(urljoin(response.url, html.unescape(text))) for text in targets]
