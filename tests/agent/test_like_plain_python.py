"""The differential test: awkward scripts end the same forked as under plain `python`."""

import json
import re
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from tests.support.fixtures import CURRENT_TORCH

SCRIPTS = {
    "main": """
        import sys, os
        print(__name__, os.path.basename(__file__), len(sys.argv), __package__, __spec__)
        print(sorted(vars(sys.modules["__main__"])), sys.modules["__main__"].__dict__ is globals())
        print(sys.path[0] == os.path.dirname(os.path.abspath(__file__)), sys.path[1:])
    """,
    "pickles": """
        import pickle
        class Mine: pass
        print(type(pickle.loads(pickle.dumps(Mine()))))
    """,
    "exit_order": """
        import atexit, threading, time
        class Last:
            def __del__(self): print("finalizer")
        last = Last()
        atexit.register(print, "atexit")
        threading.Thread(target=lambda: (time.sleep(0.2), print("thread"))).start()
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    """,
    "daemon_uses_globals": """
        import os, tempfile, threading, time
        work, stats = tempfile.NamedTemporaryFile(), {"n": 0}
        def beat():
            try:
                while True: stats["n"] += 1; time.sleep(0.0001)
            except Exception: os._exit(4)
        threading.Thread(target=beat, daemon=True).start()
        time.sleep(0.1)
    """,
    "finalizer_uses_globals": """
        import os
        class Trainer:
            def __del__(self): os._exit(state["code"])
        trainer = Trainer()
        state = {"code": 3}
    """,
    "file_of_a_class": "import os\nclass A: out = os.fdopen(os.dup(1), 'w')\nA.out.write('kept')",
    "stdout_replaced": """
        import sys
        class Late(list):
            write, flush, real = list.append, list.copy, sys.stdout
            def __del__(self): self.real.write("".join(self))
        sys.stdout = Late()
        print("only at exit")
    """,
    "garbage_imports": """
        class Cycle:
            def __del__(self): print(__import__("torch") is torch)
        garbage = Cycle()
        garbage.me, garbage = garbage, None
    """,
    "group": "import os; os.setpgrp()",
    "unclosed": "stream = open('/dev/stdout', 'w'); stream.write('never flushed')",
    "c_stdio": "import ctypes; ctypes.CDLL(None).puts(b'from C')",
    "crash_at_exit": """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.abort, None, None)
    """,
    "exit_in_atexit": "import atexit, os; atexit.register(os._exit, 9)",
    "exit_words": "raise SystemExit('no good')",
    "exit_256": "raise SystemExit(256)",
    "exit_minus_2": "raise SystemExit(-2)",
    "interrupt": "raise KeyboardInterrupt",
    "raises": "def f(): 1 / 0\nf()",
    "hook": "import os, sys\nsys.excepthook = lambda *_: sys.exit(5)\n1 / 0",
    "closes_stdout": "import sys; print('a'); sys.stdout.close()",
    "stdin": "import sys; print(repr(sys.stdin.read()))",
    "signals": """
        import signal
        print([signal.getsignal(n) for n in (2, 13, 15, 17)], signal.set_wakeup_fd(-1))
    """,
    "descriptors": "import os; print(sorted(os.listdir('/proc/self/fd')))",
    "children": "import os\ntry: os.wait()\nexcept ChildProcessError: print('none')",
    "spawn": """
        import multiprocessing
        def double(x): return 2 * x
        if __name__ == "__main__":
            for way in ("spawn", "fork"):
                with multiprocessing.get_context(way).Pool(1) as pool:
                    print(pool.map(double, [1, 2]))
    """,
    "unjoined": """
        import multiprocessing, time
        multiprocessing.Process(target=lambda: (time.sleep(0.2), print("child"))).start()
    """,
    "loader": """
        from torch.utils.data import DataLoader
        print([batch.tolist() for batch in DataLoader(range(4), 2, num_workers=1)])
    """,
    "seeded": "torch.manual_seed(1); print(torch.rand(2), torch.get_num_threads())",
    "source": "import inspect\ndef f(x): return x + 1\nprint(torch.jit.script(f)(torch.ones(1)))",
    "caught": """
        import logging
        try: 1 / 0
        except ZeroDivisionError: logging.exception("going on")
        raise SystemExit("gave up")
    """,
    "devices": """
        import os
        print([os.environ.get(n) for n in ("CUDA_VISIBLE_DEVICES", "MASTER_PORT")])
    """,
    "child_python": """
        import subprocess
        subprocess.check_call("python -c 'import torch; print(torch.__version__)'", shell=True)
    """,
    "parent_folder": """
        import os, sys
        sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), ".."))
        import mylib
        print(sorted(os.listdir("../mylib/data")), open("../.settings").read())
    """,
    "compiled": """
        import os
        def f(x): return x + int(os.environ.get("NO_SUCH_NAME", "1"))
        if hasattr(torch, "compile"): f = torch.compile(f, backend="eager", fullgraph=True)
        print(f(torch.ones(1)))
    """,
    "futures": """
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor().submit(print, "left running")
    """,
}
FRESH = {
    "threads": """
        import os
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
        import torch
        print(torch.get_num_threads())
    """,
    "no_torch": "import sys; print('torch' in sys.modules)",
    "fresh_main": "import sys; print(sorted(globals()), sys.path[1:], 'json' in sys.modules)",
    "fresh_interrupt": "import atexit; atexit.register(print, 1); raise KeyboardInterrupt",
    "fresh_finalizer": "class A:\n    def __del__(self): print('last')\na = A()\n1 / 0",
    "syntax": "import torch\nx = = 1\n",
}


def comparable(output):
    said = output.partition("Fatal Python error")[0]
    return re.sub(r'File "[^"]*/', 'File "', said)


def run_plainly(python, path):
    return subprocess.run(
        ["env", "PYTHONUNBUFFERED=1", f"PATH={Path(python).parent}:/usr/bin:/bin", python, path],
        cwd=path.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


@pytest.mark.real
def test_a_new_process_on_an_old_python_is_observed_though_it_imports_atexit(project, torch_python):
    project.matrix({"interpreter": torch_python("1.7.1")})
    project.case("fails", "import atexit; raise OSError('first line\\n  second line')")
    project.call("run", "--gpu", "none", "--isolation", "fresh", status=1)
    assert project.by_case()["fails"]["signature"] == "OSError: first line"


@pytest.mark.real
@pytest.mark.parametrize("release", ["1.7.1", CURRENT_TORCH])
def test_awkward_scripts(project, torch_python, release):
    python = torch_python(release)
    for name in ("mylib/__init__.py", "mylib/data/a.log", ".settings"):
        project.write(name, "# kept")
    project.write(".gitignore", "*.log\n.settings\n")
    scripts = {name: "import torch\n" + textwrap.dedent(code) for name, code in SCRIPTS.items()}
    paths = {name: project.case(f"t_{name}", code) for name, code in (scripts | FRESH).items()}
    project.matrix({"interpreter": python})
    project.call("run", "--gpu", "none", "--repeat", "1", status=1)
    cells = project.by_case()
    assert {cell["case"][2:] for cell in project.stored() if cell.get("forked")} == set(SCRIPTS)
    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(partial(run_plainly, python), paths.values()))
    for name, plain in zip(paths, ends, strict=True):
        status = "pass" if plain.returncode == 0 else "fail" if plain.returncode > 0 else "crash"
        cell = cells[f"t_{name}"]
        assert (name, cell["status"]) == (name, status)
        assert comparable(project.log(f"t_{name}")) == comparable(plain.stdout), name
        if plain.returncode > 1:
            assert cell["message"].startswith(f"exit status {plain.returncode}")


@pytest.mark.parametrize("isolation", ["auto", "fresh"])
def test_arguments_reach_the_script_as_text(project, torch_env, isolation):
    code = "import json, sys, torch\nprint(json.dumps(sys.argv[1:]))"
    words = """--amp={amp} {name} '{"a": 1}' {{name}} '$HOME; *' ''"""
    project.case("a", code, args=words, params={"amp": [True], "name": ["a b {amp}"]})
    project.matrix(torch_env)
    project.call("run", "--gpu", "none", "--isolation", isolation, status=0)
    expected = ["--amp=true", "a b {amp}", '{"a": 1}', "{name}", "$HOME; *", ""]
    assert json.loads(project.log("a")) == expected


def test_a_script_can_start_in_its_projects_root(project, torch_env):
    project.write("configs/small.txt", "3")
    project.case("a", "import torch\nassert open('configs/small.txt').read()\nopen('made', 'x')")
    project.matrix(torch_env)
    project.call("run", "--gpu", "none", status=1)
    project.matrix(torch_env, project=".", workdir="project")
    project.call("run", "--gpu", "none", "--repeat", "2", status=0)
    assert not (project.folder / "made").exists()


def test_forked_cells_draw_their_own_numbers(project, torch_env):
    code = """
        import os, random, torch, numpy
        print("::matrix::value torch=%r" % torch.rand(1, dtype=torch.float64).item())
        print("::matrix::value numpy=%r" % numpy.random.rand())
        print("::matrix::value random=%r" % random.random())
        assert "guardian" in open("/proc/self/cmdline").read(), "not forked"
    """
    project.case("a", code, params={"n": [1, 2, 3]})
    project.matrix(torch_env)
    project.call("run", "--gpu", "none", status=0)
    assert len({value for cell in project.cells() for value in cell["values"].values()}) == 9
    project.call("run", "--gpu", "none", "--isolation", "fresh", status=1)
    assert {cell["message"] for cell in project.cells()} == {"AssertionError: not forked"}
