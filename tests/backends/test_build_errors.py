"""A failed build says why, and a broken download is retried: real uv, against a loopback index."""

import hashlib
import logging

import pytest

from tests.support.index import Index
from torch_matrix.backends.docker.images import Images
from torch_matrix.build.conda import micromamba
from torch_matrix.build.downloads import fetch
from torch_matrix.build.wheels import Downloader, gather_wheels
from torch_matrix.errors import BuildError
from torch_matrix.model.environment import Environment, Image, Packages
from torch_matrix.settings import Settings, load_settings
from torch_matrix.util.build_logs import build_failure
from torch_matrix.util.cancel import Cancel
from torch_matrix.uv import File, Python


@pytest.fixture
def index():
    served = Index()
    served.add("base", "1.0")
    yield served
    served.server.shutdown()


def resolve_error(index, tmp_path, *packages):
    env = Environment("e", "docker", Image("own"), Packages(packages))
    settings = Settings(tmp_path / "cache", index=index.url)
    with pytest.raises(BuildError) as caught:
        gather_wheels(Downloader(env, Python(), settings, Cancel()))
    return caught.value


def test_a_long_conflict_ends_with_its_conclusion(index, tmp_path):
    index.add("base", "99.0")
    for version in range(1, 13):
        index.add("plugin", f"{version}.0", requires=[f"base=={version}.0"])
    error = resolve_error(index, tmp_path, "plugin", "base==99.0")
    assert len(error.log) > 700 > len(error.message)
    assert "No solution found" in error.message
    assert "base==99.0" in error.message[-150:]
    assert error.message.endswith("unsatisfiable.")


def test_a_package_that_does_not_exist_is_named(index, tmp_path):
    error = resolve_error(index, tmp_path, "absent")
    assert "absent was not found" in error.message
    assert error.message.endswith("unsatisfiable.")


def test_a_source_build_ends_with_its_exception(index, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n'
    )
    (source / "setup.py").write_text(
        "print('compiling\\n' * 50)" + "\n" * 400 + "raise OSError('CUDA_HOME is not set')"
    )
    error = resolve_error(index, tmp_path, f"kernels @ {source.as_uri()}")
    assert "Failed to build `kernels" in error.message
    assert error.message.endswith("OSError: CUDA_HOME is not set")
    assert "line 401" in error.log
    assert "credentials" not in error.remedy


def test_a_conda_conflict_ends_with_the_last_branch_of_its_tree():
    log = (
        "error    libmamba Could not solve for environment specs\n"
        + "    │  ├─ numpy [2.1.0|2.1.2] would require\n" * 40
        + "    └─ python =3.8 * is not installable because there are no viable options\n"
        + "critical libmamba Could not solve for environment specs\n"
    )
    message = build_failure("could not install", log).message
    assert "Could not solve" in message
    assert message.endswith("python =3.8 * is not installable because there are no viable options")


def test_a_hint_never_takes_the_place_of_the_reason():
    error = build_failure("failed", "error: No solution found\n\nhint: Try --prerelease\n")
    assert error.message == "failed: error: No solution found"
    assert error.remedy == "hint: Try --prerelease"
    error = build_failure("failed", "hint: Using 'master'\nfatal: no such branch\n")
    assert error.message.endswith("fatal: no such branch")


@pytest.mark.real
def test_a_failing_run_is_named_and_ends_with_its_last_words(engine, tmp_path):
    template = tmp_path / "own.j2"
    template.write_text(
        "FROM {{ base_image }}\nRUN echo 'error: ignored'; seq 500; echo no nvcc here; exit 3\n"
    )
    settings = load_settings()
    env = Environment("e", "docker", Image(settings.base_image), template=template)
    with pytest.raises(BuildError) as caught:
        Images(engine, settings).make(env, lambda _: None, Cancel())
    assert caught.value.message.startswith("could not build the image at `RUN echo")
    assert caught.value.message.endswith("500 no nvcc here")
    assert "non-zero code: 3" in caught.value.log


def download(index, tmp_path):
    [(name, data)] = index.wheels.items()
    wanted = File(f"{index.url}/{name}", hashlib.sha256(data).hexdigest())
    return fetch(wanted, Settings(tmp_path, stall_timeout=1), Cancel(), lambda _: None)


@pytest.mark.parametrize("fault", ["refuse", "stall", "cut", "corrupt"])
def test_a_download_that_breaks_once_is_retried(index, tmp_path, fault):
    index.fault, index.faulty_downloads = fault, 1
    path = download(index, tmp_path)
    assert path.read_bytes() == index.wheels[path.name]
    assert index.downloads[path.name] == 2


def test_a_download_is_logged_without_credentials(index, tmp_path, caplog):
    index.password = "correct-horse-battery"
    with caplog.at_level(logging.DEBUG, "torch_matrix"):
        path = download(index, tmp_path)
    url = f"http://127.0.0.1:{index.server.server_port}/simple/{path.name}"
    assert f"Downloading {url}" in caplog.messages
    assert index.password not in caplog.text


def test_a_missing_file_is_not_retried(index, tmp_path, caplog):
    wanted = File(f"{index.url}/absent.whl")
    with caplog.at_level(logging.DEBUG, "torch_matrix"), pytest.raises(BuildError, match="404"):
        fetch(wanted, Settings(tmp_path), Cancel(), lambda _: None)
    assert caplog.text.count("Downloading") == 1


def test_a_conda_mirror_without_micromamba_is_named(tmp_path):
    settings = Settings(tmp_path / "cache", conda_mirror=(tmp_path / "mirror").as_uri())
    with pytest.raises(BuildError, match=r"mirror/conda-forge/osx-64/micromamba-.*\.tar\.bz2"):
        micromamba(settings, Cancel(), "osx-64")
