"""`matrix clean`, on an engine of the test's own: it would empty the machine's."""

import io

import pytest

from tests.machines.helpers import SMALL
from torch_matrix.build.dockerfile import LABEL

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
