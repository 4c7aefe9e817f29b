import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from uv import find_uv_bin

import torch_matrix
from tests.machines.helpers import HERE, SMALL, UserProject
from tests.support import servers
from tests.support.compiler import shared_library


@pytest.fixture(scope="session")
def open_folder():
    """One that the ordinary user can enter, with a path short enough for sockets.

    Its name is as awkward as any that mkdtemp draws, so that no run passes by luck.
    """
    folder = Path(tempfile.mkdtemp(prefix="mx-__", suffix="_"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture(scope="session")
def small_root(open_folder):
    """A root file system with only `sh` and the tests' own Python, at /usr/bin/python3."""
    servers.require("ldd")
    root, stdlib = open_folder / "root", Path(sysconfig.get_path("stdlib"))
    unused = ("*-packages", "test", "tests", "config-*", "idlelib", "ensurepip", "*.opt-?.pyc")
    unused += ("lib2to3", "tkinter", "turtle*", "pydoc_data", "_test*", "_codecs_*", "distutils")
    shutil.copytree(stdlib, root / "usr/lib" / stdlib.name, ignore=shutil.ignore_patterns(*unused))
    programs = {"usr/bin/python3": os.path.realpath(sys.executable), "bin/sh": "/bin/sh"}
    modules = [
        path
        for path in (stdlib / "lib-dynload").iterdir()
        if path.name.startswith(("_ctypes.", "zlib.", "binascii.", "_bz2.", "_lzma."))
    ]
    linked = subprocess.check_output(["ldd", *programs.values(), *modules], text=True)
    for library in re.findall(r"(/\S+) \(0x", linked):
        own = library.startswith("/lib64/")
        programs[library[1:] if own else f"usr/lib/{os.path.basename(library)}"] = library
    for name, source in programs.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name in ("etc", "tmp", "proc", "sys", "dev", "var/tmp"):
        (root / name).mkdir(parents=True)
    for name in ("etc/passwd", "etc/group"):
        (root / name).touch()
    return root


@pytest.fixture(scope="session")
def small_archive(small_root):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        tar.add(small_root, ".")
    return stream.getvalue()


@pytest.fixture(scope="session")
def _engines(open_folder, small_archive):
    with ExitStack() as stack:
        made = []
        for name in "ab":
            made.append(servers.PrivateEngine(open_folder / name))
            stack.callback(made[-1].remove)
            changes = ["ENV PATH=/usr/bin:/bin", "ENV FROM_IMAGE=yes"]
            made[-1].start().api.import_image_from_data(small_archive, SMALL, changes=changes)
        yield made


@pytest.fixture
def engines(_engines):
    """Two engines that are up and have the small image. A test may stop them."""
    return [engine.start() for engine in _engines]


@pytest.fixture
def sshd(open_folder, project, tmp_path):
    """sshd(engine) starts a server in front of it, which `project` can reach."""
    home = tmp_path / "home"
    home.mkdir()
    project.variables |= {"HOME": str(home), "SSH_AUTH_SOCK": ""}
    with ExitStack() as stack:

        def start(engine, **variables):
            folder = Path(tempfile.mkdtemp(dir=open_folder))
            folder.chmod(0o755)
            server = servers.Sshd(folder / "sshd", home, DOCKER_HOST=engine.url, **variables)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture(scope="session")
def fake_driver(open_folder):
    """A folder with a libcuda that shows the GPUs in TEST_GPU_UUIDS, and runs nothing."""
    servers.require("gcc")
    folder = open_folder / "driver"
    folder.mkdir()
    shared_library((HERE / "fake_libcuda.c").read_text(), folder / "libcuda.so.1")
    return folder


@pytest.fixture(scope="session")
def user_python(open_folder, small_root):
    """A Python with matrix that the ordinary user can run, wherever the checkout is."""
    prefix = open_folder / "python"
    shutil.copytree(small_root / "usr", prefix, copy_function=_link_or_copy)
    packages = prefix / "lib" / Path(sysconfig.get_path("stdlib")).name / "site-packages"
    unused = shutil.ignore_patterns("*.pth", "playwright", "mypy*", "*-stubs", "tests")
    source = sysconfig.get_path("purelib")
    shutil.copytree(source, packages, ignore=unused, copy_function=_link_or_copy)
    _link_or_copy(find_uv_bin(), prefix / "bin/uv")
    checkout = Path(torch_matrix.__file__).parents[2]
    shutil.copytree(checkout / "runner/torch_matrix", packages / "torch_matrix", dirs_exist_ok=True)
    for name in ("dockerfiles", "cases"):
        shutil.copytree(
            checkout / name, packages / "torch_matrix/shipped" / name, dirs_exist_ok=True
        )
    for library in (prefix / "lib").glob("*.so*"):
        if not library.name.startswith("libpython"):
            library.unlink()
    (prefix / "pyvenv.cfg").write_text(f"home = {prefix}/bin\n")
    # Debian's Python looks in dist-packages.
    (packages.parent / "dist-packages").symlink_to(packages)
    return prefix / "bin/python3"


@pytest.fixture
def user_project(open_folder, user_python):
    """A project that is run by the ordinary user, who has no Docker engine."""
    home = Path(tempfile.mkdtemp(dir=open_folder))
    variables = {
        "HOME": str(home),
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(user_python.parent.parent / "lib"),
        "DOCKER_HOST": f"unix://{home}/no-engine.sock",
        "COLUMNS": "80",
    }
    project = UserProject(home / "my project", variables, user_python)
    for folder in (home, project.folder):
        shutil.chown(folder, servers.USER)
    yield project
    project.stop()
    shutil.rmtree(home)


@pytest.fixture(scope="session")
def _slurm(open_folder):
    cluster = servers.Slurm(open_folder / "slurm")
    yield cluster
    cluster.stop()


@pytest.fixture
def slurm(_slurm, user_project):
    user_project.variables |= _slurm.variables
    yield _slurm
    _slurm.empty()
