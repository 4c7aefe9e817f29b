import os

import pytest


def test_passes():
    pass


def test_known():
    raise OSError("a known gap")


def test_side():
    assert os.environ["SIDE"] == "1"


@pytest.mark.skip(reason="not today")
def test_skipped():
    pass
