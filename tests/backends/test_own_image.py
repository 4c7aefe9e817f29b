"""A user's Dockerfile, built through a `docker` program that has the habits of newer installs."""

import os
import shutil

import pytest

pytestmark = pytest.mark.real

#: Wraps the real program. Like the snap, it cannot write to our files. Like buildx with the
#: containerd store, it puts something new into each build unless attestations are turned off.
DOCKER = """#!/bin/sh
case "$*" in *--iidfile*) echo "writing image ID file: no such file or directory" >&2; exit 1; esac
[ -n "$BUILDX_NO_DEFAULT_ATTESTATIONS" ] || set -- "$@" --label=provenance=$$
exec {real} "$@"
"""


def test_an_edit_that_the_build_does_not_read_leaves_the_same_image(
    project, engine, torch_image, tmp_path
):
    program = tmp_path / "docker"
    program.write_text(DOCKER.format(real=shutil.which("docker")))
    program.chmod(0o755)
    project.variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    mark = f"test-own-image={os.getpid()}"
    project.write("Dockerfile", f"FROM {torch_image('1.7.1')}\nLABEL {mark}\n")
    project.matrix({"from": "Dockerfile"})
    project.case("passes", "")
    try:
        for text in ("first", "second"):
            project.write("notes.txt", text)
            project.call("run", "--gpu", "none", status=0)
        [image] = [i for i in engine.api.images(filters={"label": mark}) if engine.tags_of(i)]
        assert len(engine.tags_of(image)) == 2
    finally:
        for image in engine.api.images(filters={"label": mark}):
            engine.api.remove_image(image["Id"], force=True)
