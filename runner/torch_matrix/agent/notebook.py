"""Runs a notebook's cells in order, in a Jupyter kernel of this Python, and prints their output.

Usage: python notebook.py NOTEBOOK
"""

import json
import os
import queue
import signal
import sys
import tempfile
from typing import Any, Dict, Optional

_START_SECONDS = 120


def main() -> None:
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # The agent's modules must not stand in for Jupyter's.
    with open(sys.argv[1], "rb") as stream:
        cells = json.loads(stream.read())["cells"]
    kernel = _start_kernel(os.path.dirname(os.path.abspath(sys.argv[1])))
    client = kernel.client()
    client.start_channels()
    try:
        client.wait_for_ready(_START_SECONDS)
        for number, cell in enumerate(cells, 1):
            tags = cell.get("metadata", {}).get("tags", [])
            if cell["cell_type"] != "code" or "skip-execution" in tags:
                continue
            print(f"::matrix::stage cell {number}")
            error = _run_cell(kernel, client, "".join(cell["source"]))
            if error and "raises-exception" not in tags:
                raise type(error["ename"], (Exception,), {})(error["evalue"])
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()


def _start_kernel(folder: str) -> Any:
    """Start this Python's kernel, whichever one the notebook or the user's Jupyter names."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    specs = tempfile.mkdtemp()
    os.environ.setdefault("IPYTHONDIR", specs)  # It would write its history to the user's home.
    os.mkdir(os.path.join(specs, "matrix"))
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    with open(os.path.join(specs, "matrix", "kernel.json"), "w") as stream:
        json.dump({"argv": command, "display_name": "matrix", "language": "python"}, stream)
    finder = KernelSpecManager(kernel_dirs=[specs])
    kernel = KernelManager(kernel_name="matrix", kernel_spec_manager=finder)
    kernel.start_kernel(cwd=folder)
    return kernel


def _run_cell(kernel: Any, client: Any, source: str) -> Optional[Dict[str, Any]]:
    """Run one cell, and return its error if it had one."""
    request, error = client.execute(source, allow_stdin=False, stop_on_error=False), None
    while True:
        try:
            message = client.get_iopub_msg(timeout=0.2)
        except queue.Empty:
            if not kernel.is_alive():
                _end_like(kernel)
            continue
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            print(content["text"], end="")
        elif kind in ("execute_result", "display_data"):
            print(content["data"].get("text/plain", ""))
        elif kind == "error":
            print("\n".join(content["traceback"]), file=sys.stderr)
            error = content
        is_ours = message["parent_header"].get("msg_id") == request
        if is_ours and content.get("execution_state") == "idle":
            return error


def _end_like(kernel: Any) -> None:
    """Die of the signal that killed the kernel, so that the cell is a crash."""
    process = kernel.provisioner.process if hasattr(kernel, "provisioner") else kernel.kernel
    if process.returncode < 0:
        if process.returncode != -signal.SIGKILL:
            signal.signal(-process.returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -process.returncode)
    sys.exit(f"the kernel exited with status {process.returncode}")


if __name__ == "__main__":
    main()
