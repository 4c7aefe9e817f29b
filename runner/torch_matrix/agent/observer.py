"""Runs inside a cell's Python, and reports what it loaded and how it ended.

It imports little, since a new interpreter must look untouched to the script.
"""

import marshal
import os
import resource
import sys
import traceback
import warnings
from contextlib import suppress
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Set

REPORT = "observed"
#: Set in a cell that is being timed.
TIMED_VARIABLE = "MATRIX_TIMED"
MOST_FILES = 20_000


class _Variables(Dict[Any, Any]):
    """Stands behind `os.environ`, and notes which names are asked for."""

    def __init__(self, data: Dict[Any, Any]) -> None:
        super().__init__(data)
        self.read: Set[Any] = set()
        self.read_all = False

    def __getitem__(self, name: Any) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[Any]:
        self.read_all = True
        return super().__iter__()


def record_variables() -> None:
    """Start noting which variables this process and its forks read."""
    if not isinstance(vars(os.environ)["_data"], _Variables):
        _keep_variables_in(_Variables(vars(os.environ)["_data"]))


def _keep_variables_in(data: Dict[Any, Any]) -> None:
    vars(os.environ)["_data"] = vars(os.environb)["_data"] = data


def _stop_recording_variables() -> None:
    """torch.compile traces through `os.environ`, and must find the plain one."""
    _keep_variables_in(dict(dict.items(vars(os.environ)["_data"])))


def variables_read() -> Optional[List[str]]:
    """Return the names of the variables read so far; None if any may have been."""
    data = vars(os.environ).get("_data")
    if not isinstance(data, _Variables) or data.read_all:
        return None
    return [os.fsdecode(name) for name in list(data.read)]


def module_files(known: Dict[str, Any]) -> List[str]:
    """Return the file of each loaded module that is not in `known`."""
    files = []
    for name, module in list(sys.modules.items()):
        if name not in known and isinstance(module, type(sys)):
            # Not getattr, which would make a lazy module load.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str) and os.path.isabs(file):
                files.append(file)
    return files


def mapped_code(pid: int) -> List[str]:
    """Return the programs and shared libraries that a process has mapped."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as stream:
            lines = [line for line in stream.read().splitlines() if b" r-xp " in line]
    except OSError:
        return []
    return sorted({os.fsdecode(line[line.find(b"/") :]) for line in lines if b"/" in line})


def tf32_flags(torch: Any) -> Dict[str, bool]:
    flags = {}
    for name, getter in (("matmul", "_get_cublas_allow_tf32"), ("cudnn", "_get_cudnn_allow_tf32")):
        with suppress(Exception):
            flags[name] = bool(getattr(torch._C, getter)())
    return flags


def why_no_gpu(torch: Any) -> str:
    """Return torch's own reason for having no GPU, or "" if it has one."""
    if not hasattr(torch, "cuda"):
        return ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                return ""
            if not caught and hasattr(torch.cuda, "init"):
                torch.cuda.init()
        except Exception as error:
            return " ".join(str(error).split())
    return str(caught[0].message) if caught else "torch.cuda.is_available() is false"


def devices(has_gpu: bool) -> Dict[str, Any]:
    """Return whether this process used a GPU, and if it was given one that it lacks, why."""
    used = getattr(sys.modules.get("torch.cuda"), "_initialized", False) is True
    problem = why_no_gpu(sys.modules.get("torch")) if has_gpu and not used else ""
    peak = _peak_gpu_memory(sys.modules["torch.cuda"]) if used else 0
    return {"used_gpu": used, "gpu_problem": problem, "peak_gpu_memory": peak}


def _peak_gpu_memory(cuda: Any) -> int:
    """Return the bytes. A timed cell also waits for its kernels, which are a part of its time."""
    total = 0
    with suppress(Exception):
        for number in range(cuda.device_count()):
            peak = cuda.max_memory_allocated(number)
            if peak and TIMED_VARIABLE in os.environ:
                cuda.synchronize(number)
            total += peak
    return total


def torch_file() -> str:
    """Return the `__init__.py` of the torch that this process has imported, or ""."""
    file = getattr(sys.modules.get("torch"), "__file__", None)
    is_package = isinstance(file, str) and file.endswith("/torch/__init__.py")
    return os.path.realpath(str(file)) if is_package else ""


def torch_libraries(paths: Iterable[str]) -> List[str]:
    return [path for path in paths if path.endswith("/torch/lib/libtorch_python.so")]


def last_frame_of(error: BaseException) -> str:
    """Return an exception's traceback, with only the frame that raised it."""
    lines = traceback.format_tb(error.__traceback__, limit=-1)
    lines += traceback.format_exception_only(type(error), error)
    return "Traceback (most recent call last):\n" + "".join(lines)


class Observer:
    """Watches one process from before its script starts until it exits."""

    def __init__(self, scratch: str, inherited: Dict[str, Any]) -> None:
        self._report, self._pid = os.path.join(scratch, REPORT), os.getpid()
        self._inherited = inherited
        self._has_gpu = os.environ.get("MATRIX_DEVICE") == "cuda"
        self._read: Set[str] = set()
        self._written: Set[str] = set()
        self._exception = self._exit_text = ""
        self._defined_tests: Dict[str, bool] = {}
        record_variables()
        if "torch._dynamo" in sys.modules:
            _stop_recording_variables()
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit_hook())

    def _audit_hook(self) -> Callable[[str, Any], None]:
        def hook(event: str, arguments: Any) -> None:
            if event in ("open", "import", "subprocess.Popen"):
                try:  # noqa: SIM105  (An error here would be raised in the script.)
                    self._on_event(event, arguments)
                except Exception:
                    pass

        return hook

    def _on_event(self, event: str, arguments: Any) -> None:
        if event == "import":
            if arguments[0].startswith("torch._dynamo"):
                _stop_recording_variables()
        elif len(self._read) + len(self._written) > MOST_FILES:
            return
        elif event == "open":
            files = self._written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else self._read
            files.add(os.path.abspath(os.fsdecode(arguments[0])))
        else:  # The program, and any script that it is given.
            words = [os.fsdecode(word) for word in arguments[1]]
            on_path = [os.path.join(folder, words[0]) for folder in os.get_exec_path()]
            self._read.update(map(os.path.abspath, filter(os.path.isfile, words + on_path)))

    def ended(self, error: Optional[BaseException], namespace: Dict[str, Any]) -> None:
        """Note how the script ended: by an exception, by `sys.exit`, or with None by itself."""
        if isinstance(error, SystemExit):
            if error.code is not None and not isinstance(error.code, int):
                self._exit_text = str(error.code)
            error = error.__context__
        if error is not None:
            self._exception = last_frame_of(error)
        self._defined_tests = _tests_in(namespace)

    def write_report(self) -> None:
        """Write the fields of `protocol.Observed`, unless this process is a fork of the cell's."""
        if os.getpid() == self._pid:
            with suppress(Exception):
                report = marshal.dumps(self._observed())
                with open(self._report, "wb") as stream:
                    stream.write(report)

    def _observed(self) -> Dict[str, Any]:
        had_children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
        files = {*module_files(self._inherited), *(self._read - self._written)}
        return {
            "exception": self._exception[-200_000:],
            "exit_text": self._exit_text[:200_000],
            "had_children": had_children,
            "files": [*files, *mapped_code(self._pid)],
            "variables": None if had_children else variables_read(),
            "defined_tests": self._defined_tests,
            "torch_file": torch_file(),
            "forked": bool(self._inherited),
            "tf32": tf32_flags(sys.modules.get("torch")),
            **devices(self._has_gpu),
        }


def _tests_in(namespace: Dict[str, Any]) -> Dict[str, bool]:
    """Return the names that pytest would collect, and for each whether it is surely a test."""
    tests = {}
    for name, value in list(namespace.items()):
        if type(value) is type(_tests_in) and name.startswith("test"):
            code = value.__code__
            takes_nothing = code.co_argcount == len(value.__defaults__ or ())
            tests[name] = name != "test" and takes_nothing and value.__module__ == "__main__"
        elif issubclass(type(value), type):
            is_unittest = any(base.__name__ == "TestCase" for base in value.__mro__[1:])
            methods = [word for base in value.__mro__ for word in vars(base)]
            if (is_unittest or name.startswith("Test")) and any(m[:4] == "test" for m in methods):
                tests[name] = is_unittest and value.__module__ == "__main__"
    return tests
