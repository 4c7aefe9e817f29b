"""All that an environment is made of counts towards its digests, and its place does not."""

import time
from dataclasses import fields, replace
from pathlib import Path

import pytest

from torch_matrix import catalog
from torch_matrix.build import fingerprint
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.model.environment import Environment, Install, Layer, Mount, Packages
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import Settings

SITE = Settings(Path("/cache"))
ENV = environment_for("2.6.0", "docker", catalog.load()).with_packages(requirements=("six",))
PACKAGES = {
    "requirements": ("attrs",),
    "urls": ("git+https://h.test/a",),
    "constraints": ("six<2",),
    "locked": ("attrs==1",),
    "frozen": True,
    "links": ("https://h.test/links.html",),
    "indexes": ("https://h.test/simple",),
}
SETTINGS = {
    "variables": {"A": "1"},
    "shm_size": 1,
    "memory": 1,
    "network": True,
    "mounts": (Mount(Path("/data"), "/data"),),
    "limits": {"nofile": 1},
    "install": Install(Path("/project")),
    "layers": (Layer(("six==1",)),),
    "backend": "apptainer",
}


def digests(env=ENV, site=SITE):
    dockerfile = render_dockerfile(env, site)
    return {
        "local": fingerprint.local_fingerprint(env, site),
        "image": fingerprint.image_fingerprint(env, site, dockerfile, "base"),
        "apptainer": fingerprint.apptainer_fingerprint(env, site),
        "results": fingerprint.environment_fingerprint(env, site, dockerfile),
    }


def changed(env=ENV, site=SITE):
    return {name for name, value in digests(env, site).items() if value != digests()[name]}


@pytest.mark.parametrize("name", PACKAGES)
def test_other_packages_or_sources_are_another_build(name):
    assert changed(ENV.with_packages(**{name: PACKAGES[name]})) == set(digests())


@pytest.mark.parametrize("name", SETTINGS)
def test_other_settings_need_no_other_build(name):
    assert changed(replace(ENV, **{name: SETTINGS[name]})) == {"results"}


@pytest.mark.parametrize(
    "source",
    [{"index": "https://h.test"}, {"extra_indexes": ("https://h.test",)}, {"find_links": ("/w",)}],
)
def test_another_index_of_the_site_is_another_build(source):
    assert changed(site=replace(SITE, **source)) == {"local", "image"}


def test_a_name_and_a_checkouts_place_do_not_count():
    assert not changed(replace(ENV, name="other", gpus=("h100",)))
    here, there = (replace(ENV, install=Install(Path(top, "project"))) for top in ("/a", "/b"))
    assert digests(here) == digests(there)


def test_no_field_is_left_untried():
    assert {f.name for f in fields(Packages)} - set(PACKAGES) == {"axes", "added", "apt"}
    others = {"name", "identity", "gpus", "from_file", "missing", "base", "packages", "template"}
    assert {f.name for f in fields(Environment)} - set(SETTINGS) == others


def test_making_a_copied_file_executable_is_another_image(tmp_path):
    (tmp_path / "start.sh").write_text("true")
    (tmp_path / "D.j2").write_text("FROM base\nCOPY start.sh /")
    env = replace(ENV, template=tmp_path / "D.j2")
    before = digests(env)["image"]
    time.sleep(0.02)  # The time of a change has coarse ticks.
    (tmp_path / "start.sh").chmod(0o755)
    assert digests(env)["image"] != before
