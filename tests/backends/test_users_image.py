"""An image of the user's behaves as under `docker run`, with packages on top too."""

import io
import json
import os
import textwrap

import pytest

from tests.support.fixtures import site_settings
from tests.support.index import TorchIndex
from torch_matrix import catalog
from torch_matrix.backends.docker.images import Images
from torch_matrix.plan.expand import environment_for
from torch_matrix.util.cancel import Cancel

pytestmark = pytest.mark.real

#: Like NGC's in that its torch is a pre-release, and its entry point prints and sets things.
IMAGE = """
RUN python -m venv --without-pip /venv \\
 && cd /venv/lib/python3.8/site-packages && mkdir torch torch-2.1.0a0+32f93b1.dist-info \\
 && echo '__version__ = "2.1.0a0+32f93b1"' >torch/__init__.py && cd torch-2* && touch RECORD \\
 && printf 'Metadata-Version: 2.1\\nName: torch\\nVersion: 2.1.0a0+32f93b1\\n' >METADATA
WORKDIR /app
RUN printf '#!/bin/sh\\necho Hi\\n. /venv/bin/activate\\nexport COMPAT=on\\nexec $@\\n' >enter \\
 && chmod +x enter
USER 1234
ENTRYPOINT ["./enter"]
"""


@pytest.fixture
def make_image(engine, tmp_path):
    """make_image(lines) builds them on an image with Python 3.8, and gives the tag."""
    env = environment_for("1.7.1", "docker", catalog.load())
    python = Images(engine, site_settings()).python_of(env, Cancel())
    tags = []

    def make(lines):
        tags.append(f"matrix-test-own:{os.getpid()}-{len(tags)}")
        text = f"FROM {python}\n{textwrap.dedent(lines)}".encode()
        events = engine.api.build(
            fileobj=io.BytesIO(text), tag=tags[-1], rm=True, decode=True, network_mode="none"
        )
        assert not [event for event in events if "error" in event]
        return tags[-1]

    yield make
    for tag in tags:
        engine.api.remove_image(tag, force=True)


def test_what_is_added_fits_its_torch_and_only_that_is_updated(project, stand_in_index, make_image):
    own = TorchIndex()
    own.add("torchvision", "0.16.0+cpu", requires=["torch==2.1.0+cpu"])
    stand_in_index.add("torchvision", "0.16.0", requires=["torch==2.1.0"])
    stand_in_index.add("models", "1.0", requires=["torchvision", "theirs"])
    stand_in_index.add("theirs", "2.0")
    project.variables["MATRIX_TORCH_INDEX"] = own.url
    theirs = """
        RUN cd /venv/lib/python3.8/site-packages && mkdir theirs-1.0.dist-info && cd theirs-1* \\
         && echo uv >INSTALLER && touch RECORD \\
         && printf 'Metadata-Version: 2.1\\nName: theirs\\nVersion: 1.0\\n' >METADATA
    """
    text = IMAGE.replace("a0+32f93b1", "+cpu").replace(
        "WORKDIR", textwrap.dedent(theirs) + "WORKDIR"
    )
    project.matrix({"image": make_image(text), "packages": ["models"]})
    code = "from importlib.metadata import version as v; print(*map(v, {}))"
    project.case("versions", code.format(["models", "torchvision", "theirs"]))
    project.call("run", "--gpu", "none", status=0)
    assert project.log("versions").startswith("1.0 0.16.0+cpu 1.0")
    stand_in_index.add("models", "2.0", requires=["torchvision", "theirs"])
    project.call("run", "--gpu", "none", "--rerun", status=0)
    assert project.log("versions").startswith("2.0 0.16.0+cpu 1.0")
    own.close()


def test_packages_leave_its_torch_its_user_and_its_entry_point(project, stand_in_index, make_image):
    stand_in_index.add("torch", "2.2.0")
    stand_in_index.add("takes-any", "1.0", requires=["torch>=1.7"])
    stand_in_index.add("needs-newer", "1.0", requires=["torch>=2.2"])
    image = make_image(IMAGE)
    entries = [{"name": n, "image": image, "packages": [n]} for n in ("takes-any", "needs-newer")]
    project.matrix(*entries)
    code = """
        import os, sys, takes_any, torch
        print(os.getuid(), os.environ["COMPAT"], sys.prefix, torch.__version__, takes_any.__file__)
    """
    project.case("looks", code)
    project.call("run", "--gpu", "none")
    fits, conflicts = project.cells()
    assert fits["status"] == "pass", fits["message"]
    [log] = [cell["log"] for cell in project.stored() if cell["env"] == "takes-any"]
    seen = (project.folder / "reports" / log).read_text()
    assert seen.startswith("1234 on /venv 2.1.0a0+32f93b1 /venv/")
    assert conflicts["status"] == "unavailable" and "2.1.0a0+32f93b1" in conflicts["message"]
    shell = project.call("shell", "takes-any", "--gpu", "none", "--", "sh", "-c", "echo a  $COMPAT")
    assert shell.stdout.endswith("a on\n")


def test_an_entry_point_that_is_a_program_is_left_out(project, make_image):
    project.matrix({"image": make_image('ENTRYPOINT ["python", "-m", "this"]')})
    project.case("fails", "raise ValueError('ran')")
    said = project.call("run", "--gpu", "none", status=1).stderr
    assert "its entry point, python -m this, runs no command" in " ".join(said.split())
    assert project.cells()[0]["message"] == "ValueError: ran"


def test_what_root_writes_to_a_mount_belongs_to_its_owner(project, torch_image):
    (project.folder / "out").mkdir()
    os.chown(project.folder / "out", 4321, 4321)
    project.matrix({"image": torch_image("1.7.1")}, mounts=["out:/out:rw"])
    project.case("writes", "import os; os.mkdir('/out/a'); open('/out/a/b', 'w').close()")
    project.call("run", "--gpu", "none", status=0)
    assert [path.stat().st_uid for path in (project.folder / "out").rglob("*")] == [4321, 4321]


def test_a_leftover_credential_helper_and_dockers_no_proxy(project, torch_image, tmp_path):
    config = {"credsStore": "desktop", "credHelpers": {"registry.test": "gone"}}
    config["proxies"] = {"default": {"noProxy": "inner.test"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    project.variables["DOCKER_CONFIG"] = str(tmp_path)
    project.write("own.j2", f'FROM {site_settings().base_image}\nRUN echo "[$no_proxy]"; false\n')
    project.matrix({"image": site_settings().base_image, "template": "own.j2"})
    project.case("one", "pass")
    project.call("run", "--gpu", "none", status=3)
    assert "inner.test,matrix-wheels]" in project.cells()[0]["message"]


def test_the_image_has_opencvs_libraries(project, torch_image):
    project.matrix({"image": torch_image("1.7.1")})
    libraries = "libGL.so.1", "libxcb.so.1", "libglib-2.0.so.0", "libgthread-2.0.so.0"
    project.case("loads", f"import ctypes\nfor name in {libraries}: ctypes.CDLL(name)")
    project.call("run", "--gpu", "none", status=0)
