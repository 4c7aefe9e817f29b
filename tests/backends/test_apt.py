import pytest

from tests.support.planning import expanded
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.build.fingerprint import apptainer_fingerprint
from torch_matrix.settings import Settings


def test_system_packages_leave_torchs_layer_alone(tmp_path):
    [plain] = expanded(tmp_path, "matrix: {torch: 2.1}").environments
    [env] = expanded(tmp_path, "matrix: {torch: 2.1, apt: g++}\napt: [ffmpeg]").environments
    settings = Settings(tmp_path)
    before, text = render_dockerfile(plain, settings), render_dockerfile(env, settings)
    assert text.startswith(before)
    assert "--no-install-recommends ffmpeg g++ " in text.removeprefix(before)
    assert apptainer_fingerprint(env, settings) != apptainer_fingerprint(plain, settings)


def test_the_users_image_gets_them_and_nothing_else(tmp_path):
    [env] = expanded(tmp_path, "matrix: {image: mine, apt: ffmpeg}").environments
    text = render_dockerfile(env, Settings(tmp_path))
    assert "FROM mine\n" in text and "ffmpeg" in text and "micromamba" not in text


def test_the_local_backend_says_that_it_installs_none(tmp_path):
    found = expanded(tmp_path, "matrix: {torch: 2.1, backend: [local, docker]}\napt: ffmpeg")
    assert list(found.notes) == [
        "`apt` does nothing on the local backend: install ffmpeg yourself."
    ]


@pytest.mark.real
def test_a_case_finds_the_program(project, torch_image):
    torch_image("1.7.1")
    project.matrix({"torch": "1.7.1", "backend": "docker"}, apt=["ed"])
    project.case("edits", "import subprocess; subprocess.run(['ed', '--version'], check=True)")
    project.call("run", "--gpu", "none", status=0)
    assert "GNU ed" in project.log("edits")
