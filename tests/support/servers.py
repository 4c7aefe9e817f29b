"""Real servers that tests start and stop: Docker engines, sshd and a one-node Slurm.

Each keeps all its state in a folder of its own and listens on loopback or on a socket there.
`.ci/install-cluster` installs the programs and makes the user.
"""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.project import wait_until
from torch_matrix.backends.docker.engine import Engine

USER = "matrix-test"


def require(*programs):
    """Gives the ordinary user, or skips the test."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}; see .ci/install-cluster")
    if os.geteuid():
        pytest.skip("needs root, to start servers and to act as another user")
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        pytest.skip(f"needs the user {USER}; see .ci/install-cluster")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Daemon:
    def __init__(self, command, log, ready, **options):
        with log.open("ab") as stream:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
                **options,
            )
        try:
            wait_until(lambda: self.process.poll() is not None or ready())
            assert self.process.poll() is None, log.read_text()[-3000:]
        except BaseException:
            self.stop()
            raise

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class PrivateEngine:
    """dockerd has a network namespace of its own, since `--bridge=none` deletes docker0."""

    def __init__(self, folder):
        require("dockerd", "containerd", "unshare")
        self.folder, self.url = folder, f"unix://{folder}/docker.sock"
        # Not the folder's name: containerd refuses some that mkdtemp draws, such as `a__b`.
        self._namespace = f"matrix-{secrets.token_hex(6)}"
        folder.mkdir()
        (folder / "daemon.json").write_text("{}")
        (folder / "containerd.toml").write_text(
            'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
            f'root = "{folder}/containerd"\nstate = "{folder}/state"\n'
            f'[grpc]\naddress = "{folder}/containerd.sock"\n'
            f'[plugins."io.containerd.internal.v1.opt"]\npath = "{folder}/opt"\n'
        )
        command = ["containerd", "--config", folder / "containerd.toml"]
        self._containerd = Daemon(command, folder / "log", (folder / "containerd.sock").exists)
        self._dockerd = None

    def start(self):
        if self._dockerd is None:
            folder = self.folder
            (folder / "pid").unlink(missing_ok=True)
            command = [
                *("unshare", "--net", "dockerd", f"--host={self.url}", f"--group={USER}"),
                *(f"--config-file={folder}/daemon.json", f"--pidfile={folder}/pid"),
                *(f"--data-root={folder}/data", f"--exec-root={folder}/run"),
                f"--containerd={folder}/containerd.sock",
                f"--containerd-namespace={self._namespace}",
                *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
                "--shutdown-timeout=2",
            ]
            self._dockerd = Daemon(command, folder / "log", lambda: Engine(self.url).answers())
            self.api = Engine(self.url).api
        return self

    @contextmanager
    def online(self):
        """Meanwhile, a container with host networking reaches what this machine reaches."""
        require("slirp4netns")
        pid = self._dockerd.process.pid
        command = ["slirp4netns", "--configure", "--mtu=65520", "--disable-host-loopback"]
        routes = Path(f"/proc/{pid}/net/route")
        link = Daemon(
            [*command, pid, "tap0"], self.folder / "log", lambda: "tap0" in routes.read_text()
        )
        try:
            yield
        finally:
            link.stop()

    def stop(self, how=signal.SIGTERM):
        if self._dockerd is not None:
            self._dockerd.stop(how)
            self._dockerd = None

    def remove(self):
        try:
            self.start()  # Ends the containers that a killed engine left.
            self.stop()
        finally:
            self._containerd.stop()
            mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
            for mount in reversed(mounts):
                if mount.startswith(f"{self.folder}/"):
                    subprocess.run(["umount", "--lazy", mount], check=False)
            shutil.rmtree(self.folder)


class Sshd:
    """Lets the ordinary user in, with the key in `home`. `variables` are set in each login."""

    def __init__(self, folder, home, **variables):
        require("sshd", "ssh", "ssh-keygen", "docker")
        folder.mkdir()
        Path("/run/sshd").mkdir(exist_ok=True)
        self.port = free_port()
        self.url = f"ssh://{USER}@127.0.0.1:{self.port}"
        (home / ".ssh").mkdir(exist_ok=True)
        (folder / "authorized_keys").write_text(ssh_key(home / ".ssh/id_ed25519"))
        self.known_host = f"[127.0.0.1]:{self.port} {ssh_key(folder / 'host_key')}"
        with (home / ".ssh/known_hosts").open("a") as stream:
            stream.write(self.known_host)
        settings = " ".join(f'"{name}={value}"' for name, value in variables.items())
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized_keys\nAllowUsers {USER}\nStrictModes no\n"
            f"AuthenticationMethods publickey\nSetEnv {settings}\n"
        )
        log = folder / "log"
        command = [shutil.which("sshd"), "-D", "-e", "-f", folder / "config"]
        self._daemon = Daemon(command, log, lambda: "listening" in log.read_text())

    def drop_connections(self):
        for child in psutil.Process(self._daemon.process.pid).children(recursive=True):
            try:
                child.kill()
            except psutil.NoSuchProcess:
                continue

    def stop(self):
        if self._daemon.process.poll() is None:
            self._daemon.process.send_signal(signal.SIGSTOP)  # No new connection gets in between.
            self.drop_connections()
            self._daemon.stop(signal.SIGKILL)


def ssh_key(path):
    """The public half of a key, which is made unless it is there."""
    if not path.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Slurm:
    """One node, with two `v100` that are only device files. `urgent` pre-empts `main`."""

    def __init__(self, folder):
        require("munged", "mungekey", "slurmctld", "slurmd", "sbatch")
        for name in ("state", "spool"):
            (folder / name).mkdir(parents=True)
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        machine = socket.gethostname().partition(".")[0]
        (folder / "gres.conf").write_text(
            "Name=gpu Type=v100 File=/dev/null\nName=gpu Type=v100 File=/dev/zero\n"
        )
        (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={machine}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=5
GresTypes=gpu
NodeName=node NodeHostname={machine} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4096 Gres=gpu:v100:2 \
Features=volta
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
""")
        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)
        munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.sock"]
        munged += [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        commands = [
            (munged, (folder / "munge.sock").exists),
            (["slurmctld", "-D"], lambda: "UP" in self.call("scontrol", "ping", check=False)),
            (["slurmd", "-D", "-N", "node"], lambda: "idle" in self.call("sinfo", check=False)),
        ]
        self._daemons = []
        try:
            for command, ready in commands:
                variables = os.environ | self.variables
                self._daemons.append(Daemon(command, folder / "log", ready, env=variables))
        except BaseException:
            self.stop()
            raise

    def call(self, *command, check=True):
        variables = os.environ | self.variables
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self, states="all"):
        return self.call("squeue", "--noheader", f"--states={states}", "--format=%i").split()

    def empty(self):
        live = "pending,running,suspended,completing"
        if jobs := self.jobs(live):
            self.call("scancel", *jobs, check=False)
        wait_until(lambda: not self.jobs(live))

    def stop(self):
        while self._daemons:
            self._daemons.pop().stop()
