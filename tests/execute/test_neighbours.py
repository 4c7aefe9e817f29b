"""Test suites of different environments run side by side, and that changes no outcome."""

import os
import threading
import time

import pytest

from torch_matrix.executors.leases import Leases

RUN = ("run", "--gpu", "none", "--repeat", 1)
pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")


def two_environments(project, plain):
    project.matrix(plain, plain | {"name": "other"}, cases=[{"run": "pytest test_x.py"}])


def meeting(folder):
    """Return the start of a test file whose `meet()` waits until the other cell runs too."""
    return f"""
import os, time
FOLDER = {str(folder)!r}
def meet():
    open(f"{{FOLDER}}/here-{{os.getpid()}}", "w").close()
    deadline = time.time() + 30
    while sum(name.startswith("here-") for name in os.listdir(FOLDER)) < 2:
        assert time.time() < deadline, "nothing ran beside it"
        time.sleep(0.01)
def note(text):
    with open(FOLDER + "/log", "a") as stream:
        stream.write(text)
"""


def test_only_the_failed_tests_are_tried_alone(project, plain, tmp_path):
    tests = "def test_a(): meet(); note('a')\ndef test_b(): note('b'); assert False"
    project.write("test_x.py", meeting(tmp_path) + tests)
    two_environments(project, plain)
    project.call(*RUN, status=1)
    assert sorted((tmp_path / "log").read_text()) == list("aabbbb")
    assert [[t["status"] for t in c["tests"]] for c in project.cells()] == [["pass", "fail"]] * 2


def test_a_failure_that_needs_the_earlier_tests_stays(project, plain, tmp_path):
    tests = "seen = []\ndef test_a(): meet(); seen.append(1)\ndef test_b(): assert not seen"
    project.write("test_x.py", meeting(tmp_path) + tests)
    two_environments(project, plain)
    project.call(*RUN, status=1)
    assert [[t["status"] for t in c["tests"]] for c in project.cells()] == [["pass", "fail"]] * 2


def test_a_failure_that_a_neighbour_caused_is_not_recorded(project, plain, tmp_path):
    tests = """
def test_a():
    meet()
    # Whoever is here at the same time as another fails, even if that one is slow to start.
    mine = open(f"{FOLDER}/busy-{os.getpid()}", "w").name
    time.sleep(2)
    others = [name for name in os.listdir(FOLDER) if name.startswith("busy-")][1:]
    time.sleep(0.2)
    os.remove(mine)
    assert not others
"""
    project.write("test_x.py", meeting(tmp_path) + tests)
    two_environments(project, plain)
    project.call(*RUN, status=0)


def test_suites_that_need_every_processor_take_turns_and_lose_no_work(project, plain, tmp_path):
    tests = """
import hashlib, threading
def test_a():
    meet()
    note("s")
    def work():
        while time.process_time() < end:
            hashlib.sha256(bytes(1 << 20))
    threads = [threading.Thread(target=work) for _ in range(2 * os.cpu_count())]
    end = time.process_time() + 1.5 * os.cpu_count()
    gaps, last = [0], time.monotonic()
    [thread.start() for thread in threads]
    while any(thread.is_alive() for thread in threads):
        time.sleep(0.01)
        gaps.append(time.monotonic() - last)
        last += gaps[-1]
    if max(gaps) > 0.5:
        note("p")
"""
    project.write("test_x.py", meeting(tmp_path) + tests)
    two_environments(project, plain)
    project.call(*RUN, status=0)
    assert (tmp_path / "log").read_text() in ("ssp", "sspp")


def test_paused_cells_go_on_one_at_a_time_before_any_new_one():
    leases, order, all_hold = Leases(), [], threading.Barrier(4)

    def paused():
        with leases.hold([], 0, False, None) as lease:
            all_hold.wait()
            leases.wait_for_processors(lease)
            order.append("(")
            time.sleep(0.02)
            order.append(")")

    threads = [threading.Thread(target=paused) for _ in range(3)]
    for thread in threads:
        thread.start()
    all_hold.wait()
    while not order:
        time.sleep(0.001)
    with leases.hold([], 0, False, None):
        order.append("new")
    assert "".join(order) == "()()()new"
