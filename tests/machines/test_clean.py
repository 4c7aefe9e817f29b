"""`matrix clean`, on an engine of the test's own: it would empty the machine's."""

import io

import pytest

import torch_matrix
from tests.machines.helpers import SMALL
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.images import Images
from torch_matrix.backends.docker.stored_images import image_entries, image_name
from torch_matrix.build.dockerfile import LABEL
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel

pytestmark = pytest.mark.real


def test_only_images_that_matrix_made_are_removed(project, engines, tmp_path):
    api = engines[1].api

    def build(tag, text):
        events = api.build(fileobj=io.BytesIO(text.encode()), tag=tag, rm=True, decode=True)
        assert not [event for event in events if "error" in event]

    def tags():
        return {tag for image in api.images() for tag in image["RepoTags"] or ()}

    before = tags()
    build("torch-matrix:alone", f"FROM {SMALL}\nLABEL {LABEL}=1 n=1")
    build("torch-matrix:parent", f"FROM {SMALL}\nLABEL {LABEL}=1 n=2")
    build("theirs:child", "FROM torch-matrix:parent\nENV MINE=1")
    variables = {"DOCKER_HOST": engines[1].url, "MATRIX_CACHE_DIR": str(tmp_path / "cache")}

    assert "torch-matrix:alone" in project.call("clean", "--dry-run", **variables).stdout
    assert len(tags() - before) == 3
    project.call("clean", status=0, **variables)
    assert tags() == before | {"theirs:child"}
    api.remove_image("theirs:child")


def test_images_share_the_budget_of_their_own_cache(project, engines, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engines[1].url)
    monkeypatch.setenv("MATRIX_CACHE_SIZE", "5M")
    monkeypatch.chdir(project.folder)
    project.case("a", "")

    def run(name, cache):
        """Return the images that the cache has afterwards."""
        monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path / cache))
        project.write(f"{name}/Dockerfile", f"FROM {SMALL}\nCOPY weight /{name}\n")
        project.write(f"{name}/weight", "x" * 3_000_000)
        project.matrix({"name": name, "from": f"{name}/Dockerfile", "backend": "docker"})
        assert torch_matrix.run(gpu="none").exit_status == 0
        return [item.name for item in torch_matrix.list_cache().items if item.kind == "image"]

    def exists(tag):
        return bool(engines[1].api.images(tag))

    [theirs], [old], [new] = run("theirs", "other"), run("old", "own"), run("new", "own")
    assert (exists(theirs), exists(old), exists(new)) == (True, False, True)
    with Hold(Settings(tmp_path / "other"), image_name(new)):  # A run of the other cache uses it.
        assert [item.name for item in torch_matrix.clean(unused=0).kept] == [new]
    torch_matrix.clean()
    assert (exists(theirs), exists(new)) == (True, False)
    torch_matrix.clean(all_images=True)
    assert not exists(theirs)


def test_the_layers_of_a_failed_build_count_towards_the_cache(engines, tmp_path):
    engine, settings = Engine(engines[1].url), Settings(tmp_path)
    text = f"FROM {SMALL}\nCOPY weight /\nCOPY absent /\n"
    context = {"Dockerfile": text.encode(), "weight": bytes(3_000_000)}
    before = engine.api.images(all=True)
    with pytest.raises(BuildError):
        Images(engine, settings)._build(context, print, Cancel(), "torch-matrix:failed")
    [left] = image_entries(engine, settings)
    assert sum(left.sizes.values()) == 3_000_000
    assert left.remove() and len(engine.api.images(all=True)) == len(before)
