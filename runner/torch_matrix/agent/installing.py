"""Does the parts of an install that must happen inside the environment.

It reads its task from the agent's root, answers with one line of JSON, and ends when its standard
input closes.
"""

import base64
import email
import glob
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from typing import Any, Dict, List

from .watch import Watch

TASK_FILE = "task.json"
#: Under the agent's root: the copy of what is built.
SOURCE = "source"
#: Lists, as `name==version`, what the user's image had before matrix added to it.
IMAGES_OWN = "/opt/tools/own-packages.txt"
START = b'{"answer": '
_COMPILERS = ("cc", "c++", "gcc", "g++")
_HERE = os.path.dirname(os.path.abspath(__file__))


def main() -> None:
    root = sys.argv[1]
    del sys.path[0]
    with open(os.path.join(root, TASK_FILE)) as stream:
        task = json.load(stream)
    answer = _build(root, task) if task else _describe()
    sys.stdout.write("\n" + json.dumps({"answer": answer}) + "\n")
    sys.stdout.flush()
    os._exit(0)


def _describe() -> Dict[str, Any]:
    """Return the Python, the system and the installed packages, without importing torch."""
    packages: List[Dict[str, Any]] = []
    cuda = None
    for folder in map(glob.escape, sys.path):
        for pattern in ("*.dist-info/METADATA", "*.egg-info/PKG-INFO", "EGG-INFO/PKG-INFO"):
            for path in sorted(glob.glob(os.path.join(folder, pattern))):
                with suppress(OSError), open(path, encoding="utf-8", errors="replace") as stream:
                    fields = email.message_from_string(stream.read().partition("\n\n")[0])
                    keys = ("Name", "Version", "Requires-Dist", "Provides-Extra")
                    found: Dict[str, Any] = {key: fields.get_all(key, []) for key in keys}
                    info = os.path.dirname(path)
                    found["compiled"] = compiled_by_uv(info)
                    found["by_uv"] = _text(os.path.join(info, "INSTALLER")).strip() == "uv"
                    found["from_url"] = os.path.exists(os.path.join(info, "direct_url.json"))
                    packages.append(found)
        for path in glob.glob(os.path.join(folder, "torch/version.py")) if cuda is None else ():
            names: Dict[str, Any] = {}
            with suppress(Exception), open(path) as stream:
                exec(stream.read(), names)
            cuda = names.get("cuda") or ""
    return {
        "python": platform.python_version(),
        "machine": platform.machine(),
        "glibc": _glibc(),
        "cuda": cuda or "",
        "packages": packages,
        "images_own": _text(IMAGES_OWN).split(),
        "nvcc": _nvcc_release(),
    }


def _text(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as stream:
        return stream.read()
    return ""


def compiled_by_uv(info: str) -> bool:
    """Return whether a .dist-info folder is that of a package which uv compiled from source."""
    if not os.path.exists(os.path.join(info, "uv_build.json")):
        return False
    with open(os.path.join(info, "WHEEL"), "rb") as stream:
        return b"-linux_" in stream.read()


def _glibc() -> str:
    with suppress(ValueError, OSError):
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    return ""


def _nvcc_release() -> str:
    """Return the CUDA release of the nvcc that torch would find, or ""."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = f"{home}/bin/nvcc" if home else shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    with suppress(OSError, subprocess.CalledProcessError):
        printed = subprocess.check_output([nvcc, "--version"], universal_newlines=True)
        return printed.partition("release ")[2].partition(",")[0]
    return ""


def _build(root: str, task: Dict[str, Any]) -> Dict[str, Any]:
    """Run the build backend on the copied source. Return the wheel, and what the build used."""
    source, out = os.path.join(root, SOURCE), os.path.join(root, "out")
    os.makedirs(os.path.join(out, "tmp"))
    folders, files = [], []
    for parent, _, names in os.walk(source):
        folders.append(parent[len(source) :])
        files += [os.path.join(parent, name) for name in names]
    for path in files:
        # Equal times, and older ones for compiled files, so that none passes for up to date.
        seconds = 1_000_000_000 if path.endswith((".so", ".o", ".a")) else 1_500_000_000
        with suppress(OSError):
            os.utime(path, (seconds, seconds))
    variables = _variables(task, out)
    watch = Watch(source, folders)
    with open(os.path.join(out, "log"), "w+b") as log:
        process = subprocess.Popen(
            [sys.executable, os.path.join(_HERE, task["script"]), out, json.dumps(task)],
            cwd=os.path.join(source, task["folder"]),
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        threading.Thread(target=_stop_with_runner, args=(process.pid,), daemon=True).start()
        waiting = threading.Thread(target=process.wait)
        waiting.start()
        while waiting.is_alive():
            waiting.join(0.05)
            watch.read()
        log.seek(max(0, os.fstat(log.fileno()).st_size - 200_000))
        text = log.read().decode(errors="replace")

    answer: Dict[str, Any] = {}
    with suppress(OSError, ValueError), open(os.path.join(out, "result.json")) as stream:
        answer = json.load(stream)
    if answer.get("wheel"):
        with open(os.path.join(out, answer["wheel"]), "rb") as wheel:
            answer["content"] = base64.b64encode(wheel.read()).decode()
    answer.update(
        code=process.returncode,
        log=text.replace(os.path.normpath(os.path.join(source, task["folder"])) + "/", ""),
        opens=watch.open_counts(),
        lacked_compiler=os.path.exists(os.path.join(out, "bin/called")),
    )
    return answer


def _variables(task: Dict[str, Any], out: str) -> Dict[str, str]:
    """Return the build's variables. A missing compiler gets a stand-in that notes being called."""
    variables = {**task["defaults"], **os.environ, **task["variables"]}
    variables["TMPDIR"] = os.path.join(out, "tmp")
    if "CUDA_HOME" in task["variables"]:  # That nvcc comes without the headers of cuBLAS and so on.
        for folder in sys.path:
            for headers in sorted(glob.glob(f"{glob.escape(folder)}/nvidia/*/include")):
                variables["CPATH"] += f":{headers}"
    folders = [*task["path"], *os.get_exec_path()]
    stand_ins = os.path.join(out, "bin")
    os.mkdir(stand_ins)
    configured = (sysconfig.get_config_var(name) or "cc" for name in ("CC", "CXX"))
    for name in {*_COMPILERS, *(os.path.basename(text.split()[0]) for text in configured)}:
        if not shutil.which(name, path=os.pathsep.join(folders)):
            with open(os.path.join(stand_ins, name), "w") as stream:
                stream.write('#!/bin/sh\n: >"${0%/*}/called"\necho "${0##*/}: not found" >&2\n')
                stream.write("exit 127\n")
            os.chmod(os.path.join(stand_ins, name), 0o755)
    variables["PATH"] = os.pathsep.join([*folders, stand_ins])
    return variables


def _stop_with_runner(pid: int) -> None:
    while os.read(0, 4096):
        pass
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
