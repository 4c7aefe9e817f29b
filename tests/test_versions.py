import pytest

from torch_matrix.util.versions import numbers, version_key


def test_versions_sort_as_releases_and_words_come_first():
    ordered = ["", "cpu", "1.7.0.dev1", "1.7.0a0+8deb4fe", "1.7.0", "1.9.1+cu102", "1.10.0"]
    assert sorted(ordered, key=version_key) == ordered
    assert version_key("1.9.1+cu102") == version_key("1.9.1+cpu")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("2.1.2+cu121", (2, 1, 2)),
        ("470.57.02", (470, 57, 2)),
        ("9.0a", (9, 0)),
        ("10.0f", (10, 0)),
        ("3.13t", (3, 13)),
        ("cpu", ()),
        ("", ()),
    ],
)
def test_numbers(text, parts):
    assert numbers(text) == parts
