import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Tests that run side by side have stand-in GPUs with the same UUIDs.
os.environ["MATRIX_GPU_LOCKS"] = "0"
# The fixtures' environments are used with no run holding them, so nothing may be evicted.
os.environ["MATRIX_CACHE_SIZE"] = "unlimited"

# Under nohup or `&` these are ignored, which children inherit. They do not inherit a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With MATRIX_TEST_NO_SKIPS set, as in CI, only tests that need a GPU may skip."""
    report = yield
    strict = os.environ.get("MATRIX_TEST_NO_SKIPS") and not item.get_closest_marker("gpu")
    if report.skipped and strict:
        report.outcome = "failed"
        report.longrepr = f"skipped, but every real part must be present here: {report.longrepr}"
    return report


pytest_plugins = ["tests.support.measuring", "tests.support.fixtures"]
