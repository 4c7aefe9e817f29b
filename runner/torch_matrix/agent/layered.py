"""Makes a virtualenv that lays installed folders over this Python, and goes on inside it.

Usage: python -c BOOTSTRAP python ARGUMENT...  or  python -c BOOTSTRAP PROGRAM ARGUMENT...
Unlike PYTHONPATH, a virtualenv runs .pth files and survives commands that set their own variables.
"""

import csv
import json
import os
import re
import shutil
import signal
import site
import sys
import sysconfig
from contextlib import suppress
from typing import Dict, List, Set

#: Under the agent's root: `sites`, the folders of packages, and `sources`, for `editable.py`.
FILE = "layers.json"
#: In a folder of packages: the names of those that it hides in the folders beneath it.
HIDES = "matrix-hides.txt"
ROOT_VARIABLE = "MATRIX_ROOT"
_HERE = os.path.dirname(os.path.abspath(__file__))


def main() -> None:
    root = os.environ.pop(ROOT_VARIABLE)
    with open(os.path.join(root, FILE)) as stream:
        layers = json.load(stream)
    sites = [os.path.join(root, folder) for folder in layers["sites"]]
    prefix = os.path.join(root, "venv")
    _make_virtualenv(prefix, sites, layers["sources"], root)

    own, beneath = os.path.join(prefix, "bin"), os.path.dirname(sys.executable)
    folders = [own] if sys.prefix == "/usr" else [own, beneath]
    os.environ["PATH"] = os.pathsep.join([*folders, *os.get_exec_path()])
    os.environ["VIRTUAL_ENV"] = prefix
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    program, *arguments = sys.argv[1:]
    if program == "python":
        program = os.path.join(own, "python")
    try:
        os.execvp(program, [program, *arguments])
    except OSError as error:
        print(f"{program}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def own_sites() -> List[str]:
    """Return the folders in which this Python has its packages, in the order of their use."""
    known = {*getattr(site, "getsitepackages", list)(), site.USER_SITE}
    return [path for path in sys.path if path in known or path.endswith("-packages")]


def hidden_by(folder: str) -> List[str]:
    with suppress(FileNotFoundError), open(os.path.join(folder, HIDES)) as stream:
        return stream.read().split()
    return []


def _without_hidden(sites: List[str], root: str) -> List[str]:
    """Put a folder of links in place of each one that holds hidden packages.

    Coming first on the path is not enough: a module that a release has dropped would still import.
    """
    hidden: Set[str] = set()
    shown = []
    for number, folder in enumerate(sites):
        files = _files_of(hidden, folder) if hidden and os.path.isdir(folder) else set()
        shown.append(os.path.join(root, f"beneath/{number}/site-packages") if files else folder)
        if files:
            _link_all_but(files, folder, shown[-1])
        hidden.update(hidden_by(folder))
    return shown


def _files_of(packages: Set[str], folder: str) -> Set[str]:
    """Return the paths, from `folder`, of what these packages have installed in it."""
    files: Set[str] = set()
    for info in os.listdir(folder):
        name = re.sub(r"[_.]+", "-", info.partition("-")[0]).lower()
        if name not in packages or not info.endswith("-info"):
            continue
        files.add(info)
        with suppress(OSError), open(os.path.join(folder, info, "RECORD"), "rb") as stream:
            files.update(row[0] for row in csv.reader(map(os.fsdecode, stream)) if row)
            continue
        with suppress(OSError), open(os.path.join(folder, info, "top_level.txt"), "rb") as stream:
            tops = os.fsdecode(stream.read()).split()
            files.update(top + end for top in tops for end in ("", ".py"))
    return files


def _link_all_but(files: Set[str], folder: str, copy: str) -> None:
    """Link to what `folder` holds besides `files`. Packages may share a folder, as `google`."""
    below: Dict[str, Set[str]] = {}
    for file in files:
        top, _, rest = file.partition("/")
        below.setdefault(top, set()).add(rest)
    for name in set(os.listdir(folder)) - files - {"__pycache__"}:
        path = os.path.join(folder, name)
        if name not in below:
            os.makedirs(copy, exist_ok=True)
            os.symlink(path, os.path.join(copy, name))
        elif "__init__.py" not in below[name] and os.path.isdir(path):
            _link_all_but(below[name], path, os.path.join(copy, name))


def _make_virtualenv(
    prefix: str, sites: List[str], sources: Dict[str, List[str]], root: str
) -> None:
    name = os.path.basename(os.path.dirname(os.__file__))
    programs, packages = os.path.join(prefix, "bin"), f"{prefix}/lib/{name}/site-packages"
    os.makedirs(programs)
    os.makedirs(packages)
    real = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    with open(os.path.join(prefix, "pyvenv.cfg"), "w") as stream:
        stream.write(f"home = {os.path.dirname(real)}\ninclude-system-site-packages = false\n")
    for alias in {"python", "python3", name}:
        os.symlink(real, os.path.join(programs, alias))

    shown = _without_hidden([*sites, *own_sites()], root)
    lines = [f"import site; site.addsitedir({path!a})" for path in shown]
    if sources:
        shutil.copyfile(os.path.join(_HERE, "editable.py"), f"{packages}/_matrix_editable.py")
        lines.append(f"import _matrix_editable as e; e.add({sources!a}, {root!a}, {packages!a})")
    with open(os.path.join(packages, "matrix.pth"), "w") as stream:
        stream.write("\n".join(lines) + "\n")

    for folder in sites:
        _add_programs(os.path.join(folder, "bin"), programs, is_layer=True)
    beneath = [os.path.dirname(sys.executable), sysconfig.get_path("scripts")]
    if site.ENABLE_USER_SITE:
        beneath.insert(0, os.path.join(site.getuserbase(), "bin"))
    for folder in beneath:
        _add_programs(folder, programs, is_layer=False)


def _add_programs(folder: str, programs: str, is_layer: bool) -> None:
    """Copy a folder's Python scripts so that they start the virtualenv. Link a layer's others."""
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        path, copy = os.path.join(folder, name), os.path.join(programs, name)
        if os.path.lexists(copy):
            continue
        with suppress(OSError), open(path, "rb") as stream:
            first, second = stream.readline(1024), stream.readline(1024)
            # Where the path of Python is long, installers let `sh` start it, on the second line.
            start = second if second.startswith(b"'''exec'") else first
            own = os.path.dirname(sys.executable)  # The cache may be reached through a link.
            homes = (os.fsencode(home) for home in (own, os.path.realpath(own)))
            is_ours = is_layer or any(home + b"/python" in start for home in homes)
            if first.startswith(b"#!") and b"python" in start and is_ours:
                with open(copy, "wb") as script:
                    script.write(os.fsencode(f"#!{programs}/python\n") + second + stream.read())
                os.chmod(copy, 0o755)
            elif is_layer:
                os.symlink(path, copy)
