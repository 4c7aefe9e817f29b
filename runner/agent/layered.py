"""Makes a virtualenv that lays installed folders over this Python, and goes on inside it.

Usage: python -c BOOTSTRAP python ARGUMENT...  or  python -c BOOTSTRAP PROGRAM ARGUMENT...
Unlike PYTHONPATH, a virtualenv runs .pth files and survives commands that set their own variables.
"""

import json
import os
import shutil
import signal
import site
import sys
import sysconfig
from contextlib import suppress
from typing import Dict, List

#: Under the agent's root: `sites`, the folders of packages, and `sources`, for `editable.py`.
FILE = "layers.json"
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

    lines = [f"import site; site.addsitedir({path!a})" for path in [*sites, *own_sites()]]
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
            is_ours = is_layer or os.fsencode(os.path.dirname(sys.executable)) + b"/python" in start
            if first.startswith(b"#!") and b"python" in start and is_ours:
                with open(copy, "wb") as script:
                    script.write(os.fsencode(f"#!{programs}/python\n") + second + stream.read())
                os.chmod(copy, 0o755)
            elif is_layer:
                os.symlink(path, copy)
