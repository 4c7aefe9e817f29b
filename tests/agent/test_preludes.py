"""The differential test of what comes before `import torch`, in scripts, modules and test runners.

Each command ends as in a terminal, has its effects once, and is a fork wherever that is the same.
torch is a small stand-in that notes how it was started, and for a few commands the real one.
"""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.fixtures import CURRENT_TORCH

SITE = {
    "torch/__init__.py": """
        import importlib.util, json, logging, os, sys, warnings
        import numpy
        from . import nn
        try: import optional
        except ImportError: optional = None
        __version__ = "2.1.2"
        class version: cuda = None
        START = os.environ.get("OMP_NUM_THREADS"), json.dumps(1), bool(optional), numpy.KIND
        SPINS = os.environ.get("GOMP_SPINCOUNT")
        warnings.warn("old", DeprecationWarning)
        warnings.filterwarnings("ignore", "noise")
        log = logging.getLogger("torch")
        log.addHandler(logging.StreamHandler())
    """,
    "torch/nn.py": "",
    "numpy.py": """
        import warnings
        KIND = "installed"
        def array(): pass
        warnings.filterwarnings("ignore", "size changed")
    """,
}
FORKED, FRESH = True, False
END = "\nimport torch.nn; print(torch.START)"
#: name: (how it runs, script). `effect` names a path outside the project.
SCRIPTS = {
    "ordinary": (FORKED, "import argparse, numpy, helper\nargparse.ArgumentParser().parse_args()"),
    "hidden": (FORKED, "import sys; print('torch' in sys.modules, 'numpy' in sys.modules)"),
    "asks": (
        FORKED,
        "import importlib.util as u, sys; print(u.find_spec('torch').origin, sys.argv)",
    ),
    "prints": (FORKED, "import tempfile; print('once'); tempfile.TemporaryFile().write(b'x')"),
    "filters": (FORKED, "import numpy, warnings; warnings.warn('size changed')"),
    "shows_warning": (FORKED, "import warnings; warnings.simplefilter('always')"),
    "stream": (
        FORKED,
        "import io, sys; sys.stderr = io.StringIO(); import torch; torch.log.error(1)",
    ),
    "submodule": (FORKED, "import importlib.util; from unittest import mock; importlib.util.sys"),
    "variable": (FRESH, "import os; print('once'); os.environ['OMP_NUM_THREADS'] = '3'"),
    "helper_sets": (FRESH, "import sets_threads"),
    "putenv": (FRESH, "import ctypes; ctypes.CDLL(None).setenv(b'A', b'1', 1)"),
    "error": (FRESH, "import warnings; warnings.simplefilter('error')"),
    "appends": (FRESH, "import sys; open(sys.argv[1], 'a').write('x'); import sets_threads"),
    "starts": (FRESH, "import os, sys; os.system('echo x >> ' + sys.argv[1]); import sets_threads"),
    "fifo": (FRESH, "import os, sys; os.mkfifo(sys.argv[1] + '.fifo'); import sets_threads"),
    "patches": (FRESH, "import json; json.dumps = lambda _: 'patched'"),
    "blocks": (FRESH, "import sys; sys.modules['numpy'] = None"),
    "shadows": (FRESH, "import sys; sys.path.insert(0, 'other')"),
    "provides": (FRESH, "import sys; sys.path.append('extras')"),
    "no_path": (FRESH, "import sys; sys.path[1:] = []"),
    "unimported": (FRESH, "import logging; logging.handlers"),
    "silences": (
        FRESH,
        "import logging.config as c;c.dictConfig({'version':1})\nimport torch; torch.log.error(1)",
    ),
    "hooks": (
        FRESH,
        """
        import importlib.machinery as m, sys
        class Finder:
            def find_spec(name, path, target):
                if name == "torch.nn": print("seen"); return m.PathFinder.find_spec(name, path)
        sys.meta_path.insert(0, Finder)
        """,
    ),
    "never": (FRESH, "import sys; print('once', 'torch' in sys.modules); sys.exit(3)"),
    "slow": (FRESH, "import time; print('once'); time.sleep(3)"),
}
TEST = "import os, unittest, helper, torch\nclass T(unittest.TestCase):\n    def test(self): {}\n"
FILES = {
    "helper.py": "def used(): return 1\ndef unused():\n    return 2",
    "sets_threads.py": "import os; os.environ.setdefault('OMP_NUM_THREADS', '3')",
    "other/numpy.py": "KIND = 'own'",
    "extras/optional.py": "",
    "tool/__main__.py": "import sys, helper, torch\nprint(sys.argv, sorted(globals()))\n1 / 0",
    "test_plain.py": TEST.format("assert helper.used() and not torch.START[0]"),
    "test_fails.py": TEST.format("assert torch.START[0]"),
    "sets/conftest.py": "import os; os.environ['OMP_NUM_THREADS'] = '3'",
    "sets/test_set.py": TEST.format("assert torch.START[0] == '3'"),
    "test_lazy.py": """
        import sys
        def test_not_yet(): assert "torch" not in sys.modules
        def test_now(): import torch
    """,
}
PYTEST = "python -m pytest -q -p no:cacheprovider"
COMMANDS = {
    "module": (FORKED, "python -u -m tool a"),
    "unittest": (FORKED, "python -m unittest test_plain test_fails"),
    "pytest": (FORKED, f"{PYTEST} test_plain.py test_fails.py"),
    "program": (FORKED, "pytest -q -p no:cacheprovider test_lazy.py"),
    "conftest": (FRESH, f"{PYTEST} sets"),
    "pytest_error": (FRESH, f"{PYTEST} -W error test_plain.py"),
    "python_error": (FRESH, "python -W error -m tool"),
    "coverage": (FRESH, "python -m coverage run --source=helper -m pytest -q test_plain.py"),
    "xdist": (FRESH, f"{PYTEST} -p xdist -n 1 test_plain.py"),
}


def comparable(output):
    """Leave out times, addresses and folders, and the frames of Python's own import."""
    output = re.sub(r" in \d+\.\d+s|0x\w+|[^\s'\"]*/", "", output)
    return [line for line in output.splitlines() if "<frozen importlib" not in line]


def check(project, python, commands, effects, **variables):
    """Run each command under matrix and in a terminal, and compare how they end."""
    cases = [
        {"name": name, "run": command.replace("EFFECT", str(effects / f"{name}.matrix"))}
        for name, (_, command) in commands.items()
    ]
    project.matrix({"interpreter": python}, cases=cases)
    said = project.call("run", "--gpu", "none", "--jobs", "1", "--verbose", **variables).stderr
    cells = {cell["case"]: cell for cell in project.stored()}
    path = f"{Path(python).parent}:/usr/bin:/bin"
    for name, (is_forked, command) in commands.items():
        plain = subprocess.run(
            shlex.split(command.replace("EFFECT", str(effects / f"{name}.plain"))),
            cwd=project.folder,
            env=os.environ
            | project.variables
            | variables
            | {"PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
            timeout=120,
        )
        # A traceback through `import torch` has a frame of the probes.
        part = slice(-1 if "imports.py" in project.log(name) else 0, None)
        assert comparable(project.log(name))[part] == comparable(plain.stdout)[part], name
        assert cells[name]["status"] == ("fail" if plain.returncode else "pass"), name
        assert cells[name].get("forked", False) == is_forked, (
            name,
            re.findall(f"{name} got .*", said),
        )
    for file in effects.glob("*.plain"):
        assert file.with_suffix(".matrix").read_text() == file.read_text(), file.stem


@pytest.fixture
def variables(project, tmp_path):
    for name, text in SITE.items():
        project.write(f"../site/{name}", textwrap.dedent(text))
    for name, text in FILES.items():
        project.write(name, textwrap.dedent(text))
    return {"PYTHONPATH": str(tmp_path / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def as_commands(project, scripts):
    for name, (_, code) in scripts.items():
        project.write(f"s_{name}.py", textwrap.dedent(code) + END)
    return {
        name: (how, f"python s_{name}.py" + " EFFECT" * ("argv[1]" in code))
        for name, (how, code) in scripts.items()
    }


def test_scripts(project, variables, tmp_path):
    check(project, sys.executable, as_commands(project, SCRIPTS), tmp_path, **variables)


def test_modules_and_test_runners(project, variables, tmp_path):
    check(project, sys.executable, COMMANDS, tmp_path, **variables)


@pytest.mark.parametrize(
    "flags, own, spins",
    [((), {}, "10000"), (("--jobs=1",), {}, None), ((), {"OMP_WAIT_POLICY": "active"}, None)],
)
def test_idle_threads_spin_briefly_only_side_by_side(project, plain, variables, flags, own, spins):
    seen = "torch.SPINS, os.environ.get('GOMP_SPINCOUNT')"
    project.write("test_x.py", f"import os, torch\ndef test_a(): assert ({seen}) == {spins, None}")
    project.matrix(plain, plain | {"name": "other"}, cases=[{"run": "pytest test_x.py"}])
    project.call("run", "--gpu=none", "--repeat=1", *flags, status=0, **variables, **own)


@pytest.mark.real
@pytest.mark.parametrize("release", ["1.7.1", CURRENT_TORCH])
def test_the_real_torch(project, torch_python, tmp_path, release):
    project.write("helper.py", "import numpy")
    project.write("sets_threads.py", "import os; os.environ['OMP_NUM_THREADS'] = '1'")
    project.write("sets.py", "import sets_threads, torch; print(torch.get_num_threads())")
    project.write("test_a.py", TEST.format("assert torch.ones(1).sum() == 1"))
    commands = {"tests": (FORKED, "python -m unittest test_a"), "sets": (FRESH, "python sets.py")}
    check(project, torch_python(release), commands, tmp_path)
