"""A finding's cause and remedy agree with its table, and a known cause leaves no bystander."""

import re

from hypothesis import given
from hypothesis import strategies as st

from tests.report.samples import H100, cell, run_of, suite
from torch_matrix.report.summary import Summary

DIVISION = "RuntimeError: Integer division of tensors using div or / is no longer supported"
PICKLE = "_pickle.UnpicklingError: Weights only load failed."
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_NUMPY = "RuntimeError: Numpy is not available"


def failing(torch, message, **fields):
    return cell("fail", torch, message=message, signature=message, **fields)


def explained(*cells, **fields):
    """Return the finding that the first cell is in, and its explanation."""
    summary = Summary(run_of(*cells, **fields))
    finding = next(f for f in summary.findings if any(c.env == cells[0].env for c in f.cells))
    return finding, summary.explanation(finding)


@given(st.dictionaries(st.sampled_from(["1.4.0", "1.5.1", "1.7.1", "1.9.1"]), st.booleans()))
def test_the_release_advised_was_seen_to_pass_and_is_a_later_one_if_any_is(passes):
    others = [cell("pass" if ok else "crash", torch) for torch, ok in passes.items()]
    remedy = explained(failing("1.6.0", DIVISION), *others)[1].remedy
    good = sorted(torch for torch, ok in passes.items() if ok)
    later = [torch for torch in good if torch > "1.6.0"]
    advised = set(re.findall(r"torch(?: |==)(\d\.\d+\.\d)", remedy))
    if good:
        assert advised == {later[0] if later else good[-1]} and "Seen to pass" in remedy
    else:
        assert advised == (set() if "1.5.1" in passes else {"1.5.1"})


def upgrade(message):
    stacks = {"new": {"packages": {"numpy": "2.3.0"}}, "old": {"packages": {"numpy": "1.24.4"}}}
    new = suite({"t.py::a": message}, "2.7.1", python="3.12.1", stack="new")
    old = suite({"t.py::a": "pass"}, "1.13.1", python="3.8.1", stack="old")
    return explained(new, old, stacks=stacks, settings={new.env: {"packages": ["pytest"]}})


def test_a_known_cause_leaves_no_bystander():
    for message in (PICKLE, "ModuleNotFoundError: No module named 'torch._six'"):
        finding, explanation = upgrade(message)
        assert finding.sentence == "t.py::a fails on torch 2.7.1 only."
        assert (finding.doubt, finding.change) == ("", "torch 1.13.1 in place of torch 2.7.1")
        assert "Seen to pass: torch 1.13.1." in explanation.remedy


def test_an_unknown_cause_keeps_its_doubts():
    finding, explanation = upgrade("RuntimeError: something odd")
    assert (finding.sentence, explanation) == ("t.py::a fails on torch 2.7.1 only.", None)
    assert "numpy differs" in finding.doubt and "Python 3.12" in finding.doubt


def test_what_came_with_torch_is_named_where_it_is_the_cause():
    finding, _ = upgrade("ModuleNotFoundError: No module named 'imp'")
    assert "Python 3.8" in finding.change and "numpy" not in finding.change


def test_a_name_that_another_release_has_is_no_typing_error():
    message = "AttributeError: module 'torch' has no attribute 'some_helper'"
    assert "go back to an older torch" in upgrade(message)[1].remedy
    assert explained(failing("2.7.1", message))[1] is None


def test_a_package_is_not_advised_for_having_come_with_another_torch():
    stacks = {"a": {"packages": {"numpy": "2.1.3"}}, "b": {"packages": {"numpy": "2.3.0"}}}
    cells = failing("2.2.2", NO_NUMPY, stack="a"), cell("pass", "2.6.0", stack="b")
    remedy = explained(*cells, stacks=stacks)[1].remedy
    assert "Seen to pass: torch 2.6.0 with numpy 2.3.0. Releases to try: numpy<2." in remedy


def test_a_release_that_is_installed_is_not_advised():
    stacks = {"a": {"packages": {"numpy": "1.26.4"}}}
    explanation = explained(failing("2.2.2", NO_NUMPY, stack="a"), stacks=stacks)[1]
    assert "numpy<2" not in explanation.remedy and "NumPy 2" not in explanation.summary


def test_a_bug_of_one_release_does_not_explain_the_same_error_in_another():
    crash = "weight_norm: killed by SIGABRT"
    assert explained(failing("1.12.0", crash), cell())[1].cause == "known_bug"
    assert explained(failing("1.12.0", crash), failing("2.4.1", crash))[1] is None


def test_the_build_advised_for_a_gpu_is_the_one_that_passes_on_it():
    bad = failing("1.12.1", NO_KERNEL, cuda="10.2", gpu=H100)
    on_the_cpu = cell("pass", "2.0.1", cuda="11.7")
    remedy = explained(bad, on_the_cpu, cell("pass", "2.4.1", cuda="12.4", gpu=H100))[1].remedy
    assert "Seen to pass: torch 2.4.1 with CUDA 12.4." in remedy and "2.4.1+cu124" in remedy


def test_a_cell_is_not_told_to_shrink_its_shared_memory():
    def explanation(size):
        bus = failing(
            "2.4.1", "DataLoader worker (pid 1) is killed by signal: Bus error", stack="s"
        )
        return explained(bus, stacks={"s": {"shm_size": size}})[1]

    assert "shm_size: 8g" in explanation(64 << 20).remedy
    assert "Raise `shm_size`" in explanation(16 << 30).remedy
    assert explanation(256 << 30) is None


def test_a_cpu_cell_is_not_told_to_mend_the_gpu():
    assert explained(failing("2.4.1", "RuntimeError: No CUDA GPUs are available"))[1] is None
