"""Debian's Podman, as root and as an ordinary user. Its GPU is a CDI spec for a stand-in driver."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.machines.helpers import SMALL, USUAL, add_usual_cases, fake_nvml, gpu_uuid, statuses
from tests.support import servers
from tests.support.compiler import USE_GPU
from tests.support.fixtures import site_settings
from tests.support.index import Index
from tests.support.project import processes_marked, wait_until
from torch_matrix.backends.docker.engine import Engine

pytestmark = pytest.mark.real


#: Root's Podman 4.3 asks for higher limits than a root without CAP_SYS_RESOURCE can give.
RUNC = """#!/usr/bin/python3
import json, os, resource, shutil, sys
if "--bundle" in sys.argv:
    path = sys.argv[sys.argv.index("--bundle") + 1] + "/config.json"
    config = json.load(open(path))
    for limit in config["process"].get("rlimits", []):
        most = resource.getrlimit(getattr(resource, limit["type"]))[1] % 2**64
        limit.update(soft=min(limit["soft"], most), hard=min(limit["hard"], most))
    json.dump(config, open(path, "w"))
os.execv(shutil.which("runc", path="/usr/sbin:/usr/bin"), sys.argv)
"""

#: A template for the small image, which has no uv. It takes torch from the build's wheel index.
FETCHES_TORCH = """
FROM {{ base_image }} AS interpreter
RUN python3 -c "import os; os.symlink('python3', '/usr/bin/python')"
FROM interpreter
ARG UV_INDEX
ENV PYTHONPATH=/torch.whl
RUN python -c "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])" \\
    $UV_INDEX/torch-2.1.2-py3-none-any.whl /torch.whl
"""


def private_podman(folder, runtime="runc"):
    """Gives the variables for a Podman that keeps everything in `folder`."""
    servers.require("podman", "runc", "fuse-overlayfs")
    (folder / "containers.conf").write_text(f"""
[engine]
runtime = "{runtime}"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{folder}/tmp"
""")
    (folder / "storage.conf").write_text(f"""
[storage]
driver = "overlay"
runroot = "{folder}/run"
graphroot = "{folder}/data"
rootless_storage_path = "{folder}/data"
""")
    return {
        "CONTAINERS_CONF": f"{folder}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
    }


@pytest.fixture
def podman(open_folder, project, small_archive):
    """Root's service, which `project` uses. Its /run/cdi is the folder `podman.cdi`."""
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    (folder / "runc").write_text(RUNC)
    (folder / "runc").chmod(0o755)
    url, variables = f"unix://{folder}/podman.sock", private_podman(folder, folder / "runc")
    (folder / "cdi").mkdir()
    serve = (
        'mkdir -p /run/cdi && mount --bind "$1" /run/cdi && exec podman system service -t 0 "$2"'
    )
    command = ["unshare", "--mount", "sh", "-c", serve, "sh", folder / "cdi", url]
    ready = (folder / "podman.sock").exists
    with ExitStack() as stack:
        stack.callback(
            servers.Daemon(command, folder / "log", ready, env=os.environ | variables).stop
        )
        engine = Engine(url)
        engine.cdi = folder / "cdi"
        engine.api.import_image_from_data(small_archive, SMALL, changes=["ENV PATH=/usr/bin:/bin"])
        project.variables |= variables | {"DOCKER_HOST": url}
        yield engine


def test_it_builds_an_environment_once_and_cleans_it(project, podman, engine):
    base = site_settings().base_image
    list(podman.api.load_image(engine.api.get_image(base)))
    index = Index()
    index.add_torch("1.7.1", "10.2")
    project.variables |= {"UV_DEFAULT_INDEX": index.url, "MATRIX_BUILD_NETWORK": ""}
    # Podman builds matrix's own template, less the slow layer of Debian's packages.
    project.write("image/runtime.j2", "")
    shipped = Path(__file__).parents[2] / "dockerfiles/torch.Dockerfile.j2"
    project.write("image/quick.j2", shipped.read_text().replace('"runtime.j2"', '"own/runtime.j2"'))
    project.write("own/Dockerfile", f"FROM {SMALL}\nCOPY mark /\n")
    project.write("own/mark", "")
    built = {"name": "built", "torch": "1.7.1", "template": "image/quick.j2"}
    project.matrix(built, {"name": "own", "from": "own/Dockerfile"})
    project.case("finds", "import os\nif not os.path.exists('/mark'): import torch")
    project.call("run", "--gpu", "none", status=0)
    assert [(c["backend"], c["status"]) for c in project.cells()] == [("docker", "pass")] * 2

    plan = json.loads(project.call("plan", "--gpu", "none", "--json", status=0).stdout)
    assert "to build" not in {env["state"] for env in plan["environments"]}
    assert not podman.api.containers(all=True)
    other_cache = {"MATRIX_CACHE_DIR": str(project.folder / "none")}
    assert "Images of other caches stay" in project.call("clean", status=0, **other_cache).stdout
    cleaned = project.call("clean", "--all-images", status=0, **other_cache).stdout
    assert "Removed the image torch-matrix:1.7.1-" in cleaned
    assert podman.image(SMALL)


@pytest.mark.parametrize("name", [gpu_uuid(0), "0"])
def test_a_gpu_arrives_by_cdi(project, podman, fake_driver, tmp_path, name):
    library = {"hostPath": str(fake_driver / "libcuda.so.1"), "options": ["ro", "bind"]}
    edits = {
        "env": [f"TEST_GPU_UUIDS={gpu_uuid(0)}"],
        "mounts": [library | {"containerPath": "/usr/lib/libcuda.so.1"}],
    }
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu"}
    spec["devices"] = [{"name": name, "containerEdits": edits}]
    (podman.cdi / "nvidia.json").write_text(json.dumps(spec))
    project.variables["PYTHONPATH"] = fake_nvml(tmp_path / "nvml", ("Tesla V100", 7, 0))
    project.variables["MATRIX_BASE_IMAGE"] = SMALL
    project.write("data/file", "")
    options = {"shm_size": "100m", "limits": {"nofile": 777}, "mounts": ["data:/data"]}
    project.matrix({"image": SMALL}, env={"SET": "a=b"}, **options)
    code = """
        import os, resource, socket
        assert os.environ["SET"] == "a=b" and resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 777
        shm = os.statvfs("/dev/shm")
        assert shm.f_blocks * shm.f_frsize == 100 << 20
        assert os.listdir("/data") == ["file"] and os.statvfs("/data").f_flag & os.ST_RDONLY
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        print("driver", os.path.exists("/usr/lib/libcuda.so.1"))
    """
    project.case("sees", f"{code}    {USE_GPU}")
    project.call("run", "--gpu", "all", status=0)
    logs = {c["gpu"]: (project.folder / "reports" / c["log"]).read_text() for c in project.stored()}
    assert logs == {"cpu": "driver False\n", "Tesla V100": "driver True\n"}
    assert not podman.api.containers(all=True)

    assert "GPU in Docker: CUDA starts; attached by cdi" in project.call("doctor").stdout
    (podman.cdi / "nvidia.json").unlink()
    assert "GPU in Docker: CUDA does not start on GPU 0" in project.call("doctor").stdout


@pytest.fixture
def call_podman(user_project):
    """Gives the ordinary user's project a Podman with no service, and runs commands of it."""
    project, folder = user_project, user_project.home / "podman"
    for made in (folder, project.home / "run", project.folder / "out"):
        made.mkdir()
        shutil.chown(made, servers.USER)
    del project.variables["DOCKER_HOST"]
    project.variables |= private_podman(folder) | {"XDG_RUNTIME_DIR": f"{project.home}/run"}
    project.variables |= {"MATRIX_ENGINE": "podman", "MATRIX_TEST_MARK": str(project.home)}
    user = servers.require()

    def call(*arguments, **options):
        own = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}
        subprocess.run(["podman", *arguments], env=project.variables, check=True, **own, **options)

    yield call
    call("system", "migrate")  # Ends the process that keeps its user namespace.


def test_an_ordinary_users_build_reaches_the_wheels(user_project, call_podman, small_archive):
    project = user_project
    call_podman("import", "--change=ENV PATH=/usr/bin:/bin", "-", SMALL, input=small_archive)
    project.write("image/small.j2", FETCHES_TORCH)
    python = "{}.{}".format(*sys.version_info)
    project.matrix({"torch": "2.1.2", "python": python, "template": "image/small.j2"})
    project.case("imports", "import torch")
    with closing(Index()) as index:
        index.add_torch("2.1.2", "12.1")
        project.variables |= {"UV_DEFAULT_INDEX": index.url, "MATRIX_BASE_IMAGE": SMALL}
        project.call("run", "--gpu", "none", status=0)


def test_an_ordinary_user_needs_no_service(user_project, call_podman, small_archive):
    project = user_project
    call_podman("import", "--change=ENV PATH=/usr/bin:/bin", "-", SMALL, input=small_archive)
    project.matrix({"image": SMALL}, limits={"memlock": -1, "nofile": 777}, mounts=["out:/out:rw"])
    add_usual_cases(project)
    project.case("writes", "import resource as r; open('/out/n', 'w').write(str(r.getrlimit(7)))")
    said = project.call("run", "--gpu", "none", status=1).stderr
    assert statuses(project) == USUAL | {("writes", "pass")}
    written = project.folder / "out/n"
    assert written.owner() == servers.USER and written.read_text().startswith("(777, ")
    assert not written.read_text().endswith(" 777)")
    is_unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] == resource.RLIM_INFINITY
    assert ("`memlock` is" in said) != is_unlimited
    mark = str(project.home)
    wait_until(lambda: not any("service" in p.cmdline() for p in processes_marked(mark)))
