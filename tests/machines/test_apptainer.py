"""Apptainer, run by an ordinary user."""

import gzip
import hashlib
import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.machines.helpers import (
    SMALL,
    USUAL,
    add_usual_cases,
    fake_nvml,
    gpu_uuid,
    statuses,
    table,
)
from tests.support import servers
from tests.support.compiler import USE_GPU
from tests.support.fixtures import site_settings
from tests.support.project import processes_marked, wait_until

real = pytest.mark.real


@pytest.fixture
def user(request):
    servers.require("apptainer")
    return request.getfixturevalue("user_project")


@pytest.fixture
def registry(small_archive):
    """The address of a read-only registry that has the small image as `small:1`."""
    blobs = {}

    def blob(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blobs[digest] = data
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": digest,
            "size": len(data),
        }

    layers = {"type": "layers", "diff_ids": [blob("layer.v1.tar", small_archive)["digest"]]}
    config = {"architecture": "amd64", "os": "linux", "rootfs": layers, "config": {}}
    kind = "application/vnd.oci.image.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(small_archive, 1))],
    }
    pages = {f"/v2/small/blobs/{digest}": data for digest, data in blobs.items()}
    pages |= {"/v2/": b"{}", "/v2/small/manifests/1": json.dumps(manifest).encode()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@real
def test_an_engines_image_gives_the_same_table_and_travels_as_a_file(user, engines):
    add_usual_cases(user)
    user.case("sees", "import os; assert os.environ['FROM_IMAGE'] == 'yes'")
    user.matrix({"name": "small", "image": SMALL, "backend": ["docker", "apptainer"]})
    user.call("run", status=1, DOCKER_HOST=engines[0].url)
    rows = table(user, keys=("backend", "case", "params", "status", "signature"))
    assert [row[1:] for row in rows[:6]] == [row[1:] for row in rows[6:]]
    assert statuses(user) == USUAL | {("sees", "pass")}
    assert "8 run, 4 reused" in user.call("run", DOCKER_HOST=engines[0].url).stdout

    (image,) = user.home.glob(".cache/matrix/apptainer/*.sif")
    image.rename(user.folder / "my image.sif")
    user.matrix({"image": "my image.sif"})
    user.call("run", status=1)
    assert set(table(user, keys=("env", "backend"))) == {("my-image-apptainer", "apptainer")}
    assert statuses(user) == USUAL | {("sees", "pass")}


@real
def test_a_registrys_image_is_pulled_without_an_engine(user, registry):
    user.case("passes", "pass")
    user.matrix(*({"image": f"{registry}/small:{tag}", "backend": "apptainer"} for tag in "12"))
    user.call("run", status=3, APPTAINER_NOHTTPS="1")
    assert table(user, keys=("env", "status")) == [
        ("small-1-apptainer", "pass"),
        ("small-2-apptainer", "unavailable"),
    ]


@real
def test_a_case_gets_only_what_was_asked_for(user, small_root):
    (user.home / "secret").touch()
    user.write("a,b/given.txt", "given")
    user.case(
        "looks",
        f"""
        import os, socket
        assert os.getuid() != 0
        assert not {{"HOST_ONLY", "SNEAKED", "LANG"}} & set(os.environ), os.environ
        assert os.environ["ASKED"] == "a,b '$(c)'\\nd"
        assert not os.path.exists("{user.home}/secret") and not os.path.exists("/sneaked")
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        server = socket.create_server((socket.gethostname(), 0))
        socket.create_connection(server.getsockname())
        assert open("/data/given.txt").read() == "given"
        assert os.statvfs("/data").f_flag & os.ST_RDONLY
        open(os.path.expanduser("~/own"), "w").close()
        """,
    )
    variables = {"ASKED": "a,b '$(c)'\nd", "LANG": None}
    user.matrix({"image": str(small_root), "env": variables, "mounts": ["a,b:/data"]})
    host = {
        "HOST_ONLY": "1",
        "APPTAINERENV_SNEAKED": "1",
        "APPTAINER_BIND": f"{user.home}:/sneaked",
    }
    user.call("run", **host)
    assert statuses(user) == {("looks", "pass")}, user.log("looks")
    assert user.call("shell", "*", "--", "sh", "-c", "echo $PWD; exit 7", status=7).stdout == (
        "/matrix\n"
    )


@real
def test_nothing_outlives_a_killed_runner(user, small_root):
    mark = str(user.home)
    user.case("waits", "import time; time.sleep(300)")
    user.matrix({"image": str(small_root), "env": {"MATRIX_TEST_MARK": mark}})
    run = user.start("run")
    wait_until(lambda: len(processes_marked(mark)) >= 3)
    run.kill()
    wait_until(lambda: not processes_marked(mark), 20)


@real
def test_only_gpu_cells_get_the_driver(user, small_root, fake_driver):
    """--nv looks the driver up with ldconfig, which here is told of one more library."""
    ldconfig = user.write("bin/ldconfig", "")
    line = f"libcuda.so.1 (libc6,x86-64) => {fake_driver}/libcuda.so.1"
    ldconfig.write_text(f"#!/bin/sh\nprintf '1 libs\\n\\t%s\\n' '{line}'\n")
    ldconfig.chmod(0o755)
    user.variables["PATH"] = f"{ldconfig.parent}:{user.variables['PATH']}"
    user.variables["PYTHONPATH"] = fake_nvml(user.home / "nvml", ("NVIDIA A10", 8, 6))
    user.case("loads", f"{USE_GPU}; ctypes.CDLL('libcuda.so.1')")
    variables = {"LD_LIBRARY_PATH": "/opt/lib", "TEST_GPU_UUIDS": gpu_uuid(0)}
    user.matrix({"image": str(small_root), "env": variables})
    user.call("run")
    assert table(user, keys=("gpu", "status")) == [("NVIDIA A10", "pass"), ("cpu", "fail")]


@real
def test_torch_is_made_beside_an_engine_and_runs_on_a_cluster_without_one(
    project, user, slurm, stand_in_index
):
    user.variables["UV_DEFAULT_INDEX"] = stand_in_index.url
    env = {"torch": "1.7.1", "backend": "apptainer"}
    for one in (project, user):
        one.case("conv", "import torch; assert torch.version.cuda == '10.2'")
        one.case("divides", "import torch; 1 / 0")
    project.matrix(env)
    user.matrix(env, slurm={})
    assert "copy that folder" in user.call("run", status=3).stderr
    assert statuses(user) == {("conv", "unavailable"), ("divides", "unavailable")}

    made = site_settings().cache_dir / "apptainer"
    before = set(made.glob("*.sif"))
    project.call("shell", "torch1.7.1*", "--gpu", "none", "--", "true", status=0)
    project.call("run", "--gpu", "none", status=1)
    images = user.home / ".cache/matrix/apptainer"
    for image in set(made.glob("1.7.1-*.sif")) - before:
        shutil.move(image, images)
    subprocess.run(["chown", "-R", servers.USER, images], check=True)
    user.call("run", status=1)
    keys = ("env", "torch", "case", "status", "signature")
    assert table(user, keys=keys) == table(project, keys=keys)
    assert statuses(user) == {("conv", "pass"), ("divides", "fail")}


def test_without_apptainer_cells_are_errors(project):
    project.case("a", "pass")
    project.matrix({"image": "./"})
    assert "no `apptainer` on PATH" in project.call("run", status=3, PATH="").stderr
    assert statuses(project) == {("a", "error")}


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"backend": "docker"}, "backend: apptainer"), ({"packages": "six"}, "nothing is installed")],
)
def test_an_image_file_is_used_as_it_is(project, keys, words):
    project.case("a", "pass")
    project.matrix({"image": "torch.sif", **keys})
    assert words in project.call("plan", status=2).stderr
