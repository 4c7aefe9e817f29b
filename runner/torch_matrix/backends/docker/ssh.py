"""Reaches an engine through the user's own `ssh`, as the docker command does.

The SDK's built-in transport reads little of ~/.ssh/config and runs out of sessions under load.
Here the SDK talks to a private socket, and each connection becomes `docker system dial-stdio`.
"""

import atexit
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.errors import HostError, InputError

_OPTIONS = {
    "BatchMode": "yes",
    "StrictHostKeyChecking": "yes",
    "ConnectTimeout": "10",
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "3",
    "LogLevel": "ERROR",
}


class Ssh:
    def __init__(self, url: str) -> None:
        bad_url = InputError(
            "an ssh host is written as ssh:// and [USER@]HOST[:PORT], with no password"
        )
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise bad_url from None
        if not parts.hostname or parts.hostname.startswith("-") or parts.password:
            raise bad_url
        if not shutil.which("ssh"):
            raise HostError(f"{url} needs the ssh program", "Install OpenSSH's client.")
        self._command = [
            "ssh",
            "-T",
            *(f"-o{name}={value}" for name, value in _OPTIONS.items()),
            *_files_under_home(),
            *(["-l", unquote(parts.username)] if parts.username else []),
            *(["-p", str(port)] if port else []),
            "--",
            parts.hostname,
        ]
        self._socket = parts.path.rstrip("/")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._relay: Path | None = None

    def run(self, script: str) -> str:
        """Run a POSIX shell script on that machine, and return its output."""
        command = [*self._command, "sh"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
        if done.returncode == 255:
            raise HostError(f"ssh to {self._command[-1]} failed: {done.stderr.strip()}")
        return done.stdout

    def last_error(self) -> str:
        text = os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace")
        return " ".join(text.strip().splitlines()[-2:])

    def relay(self) -> Path:
        """Return the path of a local socket that leads to the engine."""
        if self._relay is None:
            folder = TempFolder()
            atexit.register(folder.remove)
            self._relay = folder.path / "docker.sock"
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(str(self._relay))
            listener.listen(64)
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        return self._relay

    def _accept(self, listener: socket.socket) -> None:
        which = f"-H {shlex.quote('unix://' + self._socket)} " if self._socket else ""
        command = [*self._command, f"docker {which}system dial-stdio"]
        running: list[subprocess.Popen[bytes]] = []
        while True:
            with listener.accept()[0] as connection:
                # ssh ends when its input does, so none outlives the runner.
                end = connection.fileno()
                running = [process for process in running if process.poll() is None]
                running.append(
                    subprocess.Popen(
                        command, stdin=end, stdout=end, stderr=self._errors, start_new_session=True
                    )
                )


def _files_under_home() -> list[str]:
    """Return flags for the files in $HOME/.ssh. OpenSSH ignores $HOME, which CI jobs set."""
    folder = Path.home() / ".ssh"
    try:
        if folder == Path(pwd.getpwuid(os.getuid()).pw_dir, ".ssh") or not folder.is_dir():
            return []
    except KeyError:
        return []
    config = folder / "config"
    keys = [key for key in sorted(folder.glob("id_*")) if key.suffix != ".pub"]
    options = [f"-F{config}"] if config.is_file() else []
    if (folder / "known_hosts").is_file():
        options.append(f'-oUserKnownHostsFile="{folder / "known_hosts"}"')
    return options + [f"-i{key}" for key in keys]
