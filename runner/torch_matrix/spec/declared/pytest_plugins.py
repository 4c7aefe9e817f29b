"""Finds the plugins that pytest's options need: those of the command, and of the project."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch_matrix.spec.declared.setup_files import read_ini
from torch_matrix.spec.document import table_at, toml_tables

#: A plugin -> its flags and its settings, as a pattern.
_PLUGINS = {
    "pytest-asyncio": r"--asyncio-mode|asyncio_\w+",
    "pytest-benchmark": r"--benchmark-[\w-]+",
    "pytest-cov": r"--cov(-[\w-]+)?|--no-cov(-on-fail)?",
    "pytest-doctestplus": r"--doctest-(plus|rst)|doctest_plus",
    "pytest-env": r"env",
    "pytest-flake8": r"--flake8",
    "pytest-forked": r"--forked",
    "pytest-html": r"--html|--self-contained-html",
    "pytest-instafail": r"--instafail",
    "pytest-mypy": r"--mypy(-[\w-]+)?",
    "pytest-random-order": r"--random-order(-[\w-]+)?",
    "pytest-randomly": r"--randomly-[\w-]+",
    "pytest-repeat": r"--count",
    "pytest-rerunfailures": r"--reruns(-delay)?|--only-rerun",
    "pytest-socket": r"--disable-socket|--allow-hosts|--allow-unix-socket",
    "pytest-split": r"--splits|--store-durations",
    "pytest-timeout": r"--timeout(-method)?|timeout",
    "pytest-xdist": r"-n(\d+|auto|logical)?|--numprocesses|--dist|--maxprocesses",
    "hypothesis": r"--hypothesis-[\w-]+",
    "jaxtyping": r"--jaxtyping-packages",
    "nbmake": r"--nbmake(-[\w-]+)?",
    "nbval": r"--nbval(-[\w-]+)?",
    "typeguard": r"--typeguard-[\w-]+",
    "xdoctest": r"--xdoc(test)?(-[\w-]+)?",
}
#: The files that pytest takes its settings from, in its order, and the section in each.
_SETTINGS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def pytest_settings(folder: Path) -> tuple[str, dict[str, Any]]:
    """Return the file that configures pytest, and its settings."""
    for name, section in _SETTINGS.items():
        if name.endswith(".toml"):
            table = table_at(toml_tables(folder / name), *section.split("."))
            if table:
                return name, table_at(table, "ini_options") or table
        elif (config := read_ini(folder / name)).has_section(section):
            return name, dict(config.items(section))
    return "", {}


def plugins_for(folder: Path, command: Sequence[str]) -> list[str]:
    """Return requirements for the plugins that a pytest command needs."""
    words = " ".join(command).split()
    start = next((n for n, word in enumerate(words) if word in ("pytest", "py.test")), None)
    if start is None:
        return []
    _, settings = pytest_settings(folder)
    given = [*words[start + 1 :], *_words(settings.get("addopts"))]
    flags = {word.partition("=")[0] for word in given if word.startswith("-")}
    # An option that the project adds itself would clash with the plugin's.
    conftests = [*folder.glob("conftest.py"), *folder.glob("*/conftest.py")]
    code = "".join(path.read_text("utf-8", "replace") for path in conftests if path.is_file())
    own = re.findall(r"""add(?:option|ini)\(\s*(?:["']-\w["'],\s*)?["']([\w-]+)""", code)
    used = (flags | set(settings)) - set(own)
    plugins = [n for n, options in _PLUGINS.items() if any(re.fullmatch(options, u) for u in used)]
    return [*_words(settings.get("required_plugins")), *plugins]


def _words(value: object) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return [word.strip("'\"") for word in text.split()]
