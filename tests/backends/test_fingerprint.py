"""tests/released pins the digests themselves. These tests keep them stable and complete."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest

from torch_matrix.build import fingerprint
from torch_matrix.build.recipe import Recipe, Step
from torch_matrix.model.environment import Environment, Mount
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest

STEP = Step(("six",))
RECIPE = Recipe("3.8", ("conda-forge",), ("mkl",), ("torch",), (STEP,), ("https://h.test",))
MOUNT = Mount(Path("/data"), "/data")
ENV = Environment("e", "local", mounts=(MOUNT,))


@pytest.fixture
def fingerprints(monkeypatch):
    def compute(recipe=RECIPE, env=ENV):
        monkeypatch.setattr(fingerprint, "recipe_for", lambda *_: recipe)
        settings = Settings(Path("/cache"))
        return {
            "local": fingerprint.local_fingerprint(env, settings),
            "apptainer": fingerprint.apptainer_fingerprint(env, settings),
            "results": fingerprint.environment_fingerprint(env, settings, ""),
        }

    return compute


def with_new_field(record):
    @dataclass(frozen=True)
    class Later(type(record)):
        added: tuple[str, ...] = ()

    return Later(**vars(record))


def with_each_field_changed(record):
    for field in fields(record):
        value = getattr(record, field.name)
        if isinstance(value, bool):
            yield replace(record, **{field.name: not value})
        else:
            yield replace(record, **{field.name: () if value and type(value) is tuple else "other"})


def test_a_new_field_with_a_default_changes_nothing(fingerprints):
    recipe = with_new_field(replace(RECIPE, later=(with_new_field(STEP),)))
    env = with_new_field(replace(ENV, mounts=(with_new_field(MOUNT),)))
    assert fingerprints(recipe, env) == fingerprints()


def test_every_field_that_is_set_counts(fingerprints):
    before = fingerprints()
    steps = [replace(RECIPE, later=(step,)) for step in with_each_field_changed(STEP)]
    for recipe in [*with_each_field_changed(RECIPE), *steps]:
        same = {name for name, value in fingerprints(recipe).items() if value == before[name]}
        assert same == (set() if recipe.links == RECIPE.links else {"apptainer"}), recipe
    for mount in with_each_field_changed(MOUNT):
        assert fingerprints(env=replace(ENV, mounts=(mount,)))["results"] != before["results"]


def test_digest_takes_paths_and_refuses_other_objects():
    assert digest([Path("/a")]) == digest(["/a"])
    with pytest.raises(TypeError, match="cannot digest a Recipe"):
        digest({"recipe": RECIPE})
