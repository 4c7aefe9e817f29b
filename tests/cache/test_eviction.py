"""The order in which parts of the cache go."""

from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.cache.entries import Entry
from torch_matrix.cache.eviction import removals, total_size


def entry(name, kind, used, files, needs=""):
    return Entry(name, kind, name, used, {file: file for file in files}, 0, lambda: True, needs)


def order(entries, held=()):
    return [(r.entry.name, r.freed) for r in removals(entries, lambda e: e.name not in held)]


def test_a_wheel_and_a_python_wait_for_their_environments():
    entries = [
        entry("wheel", "wheel", 0, [100]),
        entry("python", "python", 1, [10]),
        entry("old", "environment", 2, [100, 1], needs="python"),
        entry("other", "layer", 3, [5]),
        entry("new", "environment", 4, [100, 2], needs="python"),
    ]
    assert order(entries) == [("old", 1), ("other", 5), ("new", 2), ("wheel", 100), ("python", 10)]
    assert order(entries, held=["new"]) == [("old", 1), ("other", 5)]


KINDS = st.sampled_from(["wheel", "environment", "image", "downloads"])


@given(st.lists(st.tuples(KINDS, st.integers(0, 9), st.sets(st.integers(1, 9)), st.booleans())))
def test_what_is_said_to_be_freed_is_freed(rows):
    entries = [entry(str(n), *row[:3]) for n, row in enumerate(rows)]
    held = {str(n) for n, row in enumerate(rows) if row[3]}
    left = list(entries)
    for gone, freed in removals(entries, lambda e: e.name not in held):
        before = total_size(left)
        left.remove(gone)
        assert gone.name not in held and before - total_size(left) == freed
    assert all(e.name in held or (held and e.kind == "wheel") for e in left)
