from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.samples import H100, cell, run_of, wide_run
from torch_matrix.analysis.backend_pairs import compare_backends
from torch_matrix.analysis.findings import find
from torch_matrix.report.summary import Summary

RELEASES = ["1.8.1", "1.9.1", "1.10.2", "1.11.0", "1.12.0", "1.12.1"]
LEFT_OUT = (
    "The container and local have the same outcomes in 1 pair of cells; not compared in full: conv"
)
PARAMS = {"ddp": [False, True], "precision": ["fp32", "fp16", "bf16"], "size": [8, 64]}


def grid(fails):
    combinations = [dict(zip(PARAMS, v, strict=True)) for v in product(*PARAMS.values())]
    return [
        cell("fail" if fails(torch, params) else "pass", torch, params=params)
        for torch, params in product(RELEASES, combinations)
    ]


def only(*cells, **fields):
    (finding,) = find(run_of(*cells, **fields), Summary(run_of()).published_builds)
    return finding


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (
            lambda t, p: p["ddp"] and p["precision"] == "fp16",
            "only when ddp=true and precision=fp16",
        ),
        (lambda t, p: t == "1.12.0", "on torch 1.12.0 only"),
        (lambda t, p: t in RELEASES[1:4], "on torch 1.9.1 to 1.11.0 only"),
        (lambda t, p: t == "1.8.1" and p["size"] == 64, "only on torch 1.8.1 when size=64"),
        (lambda t, p: p["precision"] != "fp32", "only when precision is not fp32"),
        (lambda t, p: t == "1.8.1" or p["ddp"], "only when ddp=true, or on torch 1.8.1"),
        (lambda t, p: True, "in all 72 cells measured"),
    ],
)
def test_sentences(fails, words):
    assert only(*grid(fails)).sentence == f"conv fails {words}."


@given(st.sampled_from(RELEASES), st.sampled_from(PARAMS["precision"]), st.randoms())
def test_a_planted_condition_comes_back_whatever_did_not_run(torch, precision, chance):
    cells = grid(lambda t, p: t == torch and p["precision"] == precision)
    cells += [
        cell(status, torch, gpu=status, params={"precision": precision})
        for status in ("skipped", "unavailable", "error", "not_run")
    ]
    chance.shuffle(cells)
    finding = only(*cells)
    assert finding.condition == f"only on torch {torch} when precision={precision}"
    assert (finding.doubt, finding.measured, finding.nearest.status) == ("", 72, "pass")


def test_the_nearest_pass_is_the_next_release_and_the_newer_of_two():
    finding = only(*grid(lambda t, p: t == "1.12.0"))
    assert finding.advice == "Nearest pass: torch 1.12.1 in place of torch 1.12.0."
    assert finding.nearest.params == finding.example.params


def test_another_signature_is_no_evidence():
    cells = [cell("fail", "1.9.1"), cell("crash", "1.10.2", signature="SIGSEGV"), cell()]
    assert [finding.sentence for finding in find(run_of(*cells))] == [
        "conv fails this way on torch 1.9.1 only.",
        "conv crashes this way on torch 1.10.2 only.",
    ]


def test_axes_that_moved_together_raise_a_doubt_that_the_named_cell_settles():
    cells = [cell("fail", "1.12.0", python="3.10.4"), cell("pass", "1.11.0", python="3.9.1")]
    doubt = "The cause could also be Python 3.10. To find out, run torch 1.12.0 with Python 3.9."
    assert only(*cells).doubt == doubt
    settled = only(*cells, cell("pass", "1.12.0", python="3.9.1", env="third"))
    assert (settled.condition, settled.doubt) == ("on Python 3.10 only", "")


def test_the_named_cell_is_a_build_that_exists():
    finding = only(
        cell("fail", "1.7.1", cuda="10.2", gpu=H100), cell("pass", "2.1.2", cuda="12.1", gpu=H100)
    )
    assert finding.doubt.endswith("run torch 1.7.1 with CUDA 11.0.")


def test_a_release_outside_the_catalogue_gets_a_cell_of_measured_values():
    finding = only(cell("fail", "9.0.0", cuda="20.1", gpu=H100), cell(cuda="12.1", gpu=H100))
    assert finding.doubt.endswith("run torch 9.0.0 with CUDA 12.1.")


@pytest.mark.parametrize("gpus", [["cpu"], ["cpu", H100]])
def test_cuda_does_not_explain_a_failure_on_the_cpu(gpus):
    old = [cell("fail", "1.7.1", cuda="10.2", cudnn="7.6.5", gpu=gpu) for gpu in gpus]
    new = [cell(cuda="12.1", cudnn="8.9.2", gpu=gpu) for gpu in gpus]
    finding = only(*old, *new, cell(cuda="11.8", env="other"))
    assert (finding.condition, finding.doubt) == ("on torch 1.7.1 only", "")
    assert finding.change == "torch 2.1.2 in place of torch 1.7.1"


def test_two_builds_of_one_release_differ_on_the_cpu_as_builds():
    failing = cell("fail", cuda="12.1", env="a")
    assert only(failing, cell(cuda="cpu")).condition == "on the CUDA build of torch only"
    assert only(failing, cell(cuda="11.8")).condition == "on the environment a only"


def upgrade(message, settings, old, new):
    """The finding where torch 2.4.1 with the packages `new` fails, and 2.1.2 with `old` passes."""
    cells = cell("fail", "2.4.1", env="new", stack="new", message=message), cell(stack="old")
    stacks = {"old": {"packages": old}, "new": {"packages": new}}
    return only(*cells, stacks=stacks, settings={"new": settings})


def test_packages_that_differ_along_with_torch_are_only_a_doubt():
    old = {"attrs": "1", "pillow": "9", "timm": "0.6", "sympy": "1", "triton": "2", "six": "1"}
    new = {"attrs": "2", "pillow": "10", "timm": "1.0", "sympy": "2", "triton": "3", "six": "1"}
    asked = {"packages": ["Pillow==10", "timm", "six"]}
    finding = upgrade("ImportError: no name 'x' in 'timm.layers'", asked, old, new)
    assert finding.condition == "on torch 2.4.1 only"
    assert finding.change.startswith("torch 2.1.2 with timm 0.6, pillow 9 and attrs 1 in place")
    assert finding.doubt == (
        "Besides torch, timm, pillow and attrs differ; the error names timm. "
        "To find out which matters, run a torch that passes with timm 1.0."
    )


def test_what_came_with_torch_is_no_suspect_unless_the_error_names_it():
    old, new = {"numpy": "1.26"}, {"numpy": "2.1", "future": "1"}
    assert upgrade("gone in a future release", {}, old, new).doubt == ""
    for message, settings in (("NumPy is not there", {}), ("boom", {"image": "mine"})):
        assert "numpy differs" in upgrade(message, settings, old, new).doubt


def test_what_torch_requires_is_no_suspect_though_a_file_pins_it():
    finding = upgrade("boom", {"packages": ["sympy==1.13"]}, {"sympy": "1.12"}, {"sympy": "1.13"})
    assert finding.condition == "on torch 2.4.1 only" and "sympy differs" not in finding.doubt


def test_the_named_cell_moves_toward_the_python_that_passes():
    finding = only(cell("fail", "2.6.0", python="3.12.3"), cell("pass", "1.7.1", python="3.8.1"))
    assert finding.doubt.endswith("run torch 2.6.0 with Python 3.11.")


def test_a_package_is_cleared_by_a_cell_that_passes_with_it():
    settings = {"a": {"packages": ["timm==1.0"]}, "b": {"packages": ["timm==0.6"]}}
    cells = cell("fail", "2.4.1", env="a"), cell(env="b")
    assert only(*cells, settings=settings).condition == "on torch 2.4.1 with timm 1.0 only"
    finding = only(*cells, cell(env="c"), settings=settings | {"c": settings["a"]})
    assert (finding.condition, finding.doubt) == ("on torch 2.4.1 only", "")


def test_settings_and_at_last_names_tell_environments_apart():
    cells = cell("fail", env="a"), cell(env="b")
    settings = {"a": {"env": {"LD_LIBRARY_PATH": "/opt"}}}
    assert only(*cells, settings=settings).condition == "only when LD_LIBRARY_PATH=/opt"
    assert only(*cells).condition == "on the environment a only"


def test_an_interpreter_explains_only_what_its_build_does_not():
    settings = {env: {"interpreter": f"/{env}/python"} for env in "ab"}
    finding = only(cell("fail", "1.6.0", env="a"), cell(env="b"), settings=settings)
    assert (finding.condition, finding.doubt) == ("on torch 1.6.0 only", "")
    finding = only(cell("fail", env="a"), cell(env="b"), settings=settings)
    assert finding.condition == "only when interpreter=/a/python"


def test_a_parameter_is_not_taken_for_the_axis_of_its_name():
    cells = cell("fail", params={"backend": "nccl"}), cell(params={"backend": "gloo"})
    assert only(*cells).condition == "only when backend=nccl"


def test_one_signature_in_many_cases_is_one_finding_and_known_ones_come_last():
    findings = find(wide_run())
    assert len(findings[0].cases) == 16
    assert findings[0].condition == f"on {H100} with CUDA 10.1 or 10.2 only"
    assert [finding.expected for finding in findings] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("docker", "local", "verdict"),
    [
        ({}, {}, "The container does not matter: the same outcomes in 2 pairs of cells"),
        ({"status": "fail"}, {"status": "fail"}, "The container does not matter"),
        ({"status": "flaky"}, {}, LEFT_OUT),
        ({"status": "error"}, {}, LEFT_OUT),
        ({}, {"status": "skipped"}, LEFT_OUT),
        ({"status": "crash"}, {}, "Docker and local differ on conv (1 of 2 pairs of cells)"),
        ({"status": "fail"}, {"status": "fail", "signature": "other"}, "Docker and local differ"),
    ],
)
def test_backends(docker, local, verdict):
    others = cell(case="rnn"), cell(case="rnn", backend="local")
    run = run_of(cell(**docker), cell(backend="local", **local), *others)
    assert compare_backends(run).verdict.startswith(verdict)


def test_environments_that_differ_in_more_than_the_backend_are_no_pair():
    assert compare_backends(run_of(cell("fail", "1.6.0"), cell(backend="local"))) is None
    cells = cell("fail", env="a"), cell(env="b", backend="local")
    assert compare_backends(run_of(*cells, settings={"b": {"packages": ["numpy<2"]}})) is None
    assert compare_backends(run_of(*cells, settings={"a": {"shm_size": "64 MiB"}})).differences


def test_an_image_and_an_interpreter_that_load_one_build_are_a_pair():
    cells = cell("fail", env="a"), cell(env="b", backend="local")
    own = {"a": {"image": "mine", "torch": "1.7"}, "b": {"interpreter": "python3"}}
    assert compare_backends(run_of(*cells, settings=own)).differences == (cells,)


def test_no_advice_combines_a_torch_with_another_environment():
    doubts = [finding.doubt for finding in find(wide_run()) if "environment" in finding.doubt]
    assert doubts and not any("To find out" in doubt for doubt in doubts)
