"""unittest reports a failed subtest through a hook of its own, and then no result for its test."""

SUITE = """
import unittest

class Sizes(unittest.TestCase):
    def check(self, *sizes):
        for size in sizes:
            with self.subTest(size=size):
                self.assertGreater(size, 0)

    def test_all_hold(self): self.check(1, 2)
    def test_one_fails(self): self.check(1, -2, 3)
"""


def test_a_failed_subtest_fails_its_test_with_its_own_message(project, plain):
    project.write("test_sizes.py", SUITE)
    project.matrix(plain, cases=[{"run": "python -m unittest"}])
    project.call("run", "--gpu", "none", status=1)
    [cell] = project.cells()
    statuses = {test["id"].rpartition(".")[2]: test["status"] for test in cell["tests"]}
    assert statuses == {"test_all_hold": "pass", "test_one_fails": "fail"}
    assert cell["status"] == "fail" and "-2 not greater than 0" in cell["message"]
