"""A user's template that uses every released variable, block and filter still works."""

import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_it_renders_the_same_dockerfile_beside_the_files_that_it_copies(released, tmp_path):
    # With no such mirror, the folder goes without micromamba and nothing is downloaded.
    released.variables["MATRIX_CONDA_MIRROR"] = "file:///absent"
    released.call("render", "--env", "template-docker", "--out", tmp_path / "out", status=0)
    folder = tmp_path / "out/template-docker"
    released_text = (HERE / "every-variable.Dockerfile").read_text()
    added = (
        r"# OpenCV's libraries(?s:.*?)rm -rf /var/lib/apt/lists/\*\n"
        r"|COPY exec_stack.py /opt/tools/\n|python /opt/tools/exec_stack.py && "
        r"|printf '%s.n' torchaudio==0.7.2 \| |--no-progress -c - "
    )
    assert re.sub(added, "", (folder / "Dockerfile").read_text()) == released_text
    for name in ("beside.txt", "a.ini", "conf/nested/inner.txt"):
        assert (folder / name).read_text() == (HERE / "project/image" / name).read_text()


@pytest.mark.real
def test_it_builds_and_only_a_copied_file_makes_a_new_image(project, engine, stand_in_index):
    shutil.copytree(HERE / "project/image", project.folder, dirs_exist_ok=True)
    project.matrix({"torch": "1.7.1", "backend": "docker", "template": "every-variable.j2"})
    code = """
        import os
        assert os.environ["MADE_FOR"] == "1.7.1 on 3.8"
        assert sorted(os.listdir("/opt/beside")) == ["a.ini", "beside.txt", "nested"]
        print(open("/opt/beside/beside.txt").read())
    """
    project.case("copied", code)

    def images():
        found = engine.api.images("torch-matrix")
        return {i["RepoTags"][0] for i in found if "MADE_FOR" in str(engine.api.history(i["Id"]))}

    try:
        project.call("run", "--gpu", "none", status=0)
        first = images()
        project.case("another", "pass")
        project.write("unused.txt", "edited")
        project.call("run", "--gpu", "none", status=0)
        assert images() == first
        assert sorted(project.by_case()) == ["another", "copied"]

        project.write("beside.txt", "second version")
        project.call("run", "--gpu", "none", status=0)
        assert len(images() - first) == 1
        assert "second version" in project.log("copied")
    finally:
        for tag in images():
            engine.api.remove_image(tag)
