"""A user's Dockerfile, built through a `docker` program that has the habits of newer installs."""

import os
import shutil

import pytest

pytestmark = pytest.mark.real

#: Wraps the real program. Like the snap, it cannot write to our files. Like buildx with the
#: containerd store, it puts something new into each build unless attestations are turned off.
#: There is no registry, so it tags the base where the real one would pull it.
DOCKER = """#!/bin/sh
case "$*" in *--iidfile*) echo "writing image ID file: no such file or directory" >&2; exit 1; esac
[ -n "$BUILDX_NO_DEFAULT_ATTESTATIONS" ] || set -- "$@" --label=provenance=$$
{real} tag {image} {base}
exec {real} "$@"
"""


def test_an_edit_that_the_build_does_not_read_leaves_the_same_image(
    project, engine, torch_image, tmp_path
):
    program = tmp_path / "docker"
    base = f"matrix-test-pulled-{os.getpid()}:1"
    real, image = shutil.which("docker"), torch_image("1.7.1")
    program.write_text(DOCKER.format(real=real, image=image, base=base))
    program.chmod(0o755)
    project.variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    mark = f"test-own-image={os.getpid()}"
    stages = f"ARG BASE\nFROM $BASE AS used\nLABEL {mark}\nFROM scratch\nLABEL unused=1\n"
    project.write("Dockerfile", stages)
    project.matrix({"from": "Dockerfile", "target": "used", "args": {"BASE": base}})
    project.case("passes", "")
    try:
        for text in ("first", "second"):
            project.write("notes.txt", text)
            project.call("run", "--gpu", "none", status=0)
        [built] = [i for i in engine.api.images(filters={"label": mark}) if engine.tags_of(i)]
        assert len(engine.tags_of(built)) == 2
    finally:
        for built in engine.api.images(filters={"label": mark}):
            engine.api.remove_image(built["Id"], force=True)
        engine.api.remove_image(base)
