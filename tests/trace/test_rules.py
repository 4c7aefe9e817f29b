"""The pure rules of a trace: comparing results, comparing runs, and keeping layouts."""

import itertools
import math
import random
from array import array
from base64 import b64encode

import pytest

from torch_matrix.agent.tracing.text import renamed, strides_for, with_keyword
from torch_matrix.search.trace.baseline import may_end_alike
from torch_matrix.search.trace.compare import gap_between, gaps_beyond_rounding
from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.remedies import asked_for, known_remedy
from torch_matrix.search.trace.reproducer import is_contiguous
from torch_matrix.search.trace.same_inputs import first_beyond_rounding
from torch_matrix.search.trace.watched import (
    MOST_RECORDED_BYTES,
    Watched,
    largest_gap,
    parting_step,
)
from torch_matrix.trials.attempt import Outcome

NAN, INF = math.nan, math.inf


def digest(values, dtype="float32", shape=None):
    data = b64encode(array("d", values).tobytes()).decode()
    return {"dtype": f"torch.{dtype}", "shape": shape or [len(values)], "values": data}


def kinds(ours, theirs, autocast=()):
    call = RecordedCall.model_construct(autocast=list(autocast), tensors=[])
    return [gap.kind for gap in gaps_beyond_rounding(call, {"out": ours}, {"out": theirs})]


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (digest([1, 2.000002]), digest([1, 2]), []),
        (digest([1, 2.001]), digest([1, 2]), ["value"]),
        (digest([1, 2.001], "float16"), digest([1, 2], "float16"), []),
        (digest([1, 2.000002], "float64"), digest([1, 2], "float64"), ["value"]),
        (digest([10**9, 1], "int64"), digest([10**9, 2], "int64"), ["value"]),
        (digest([NAN, -INF, 1.0000001]), digest([NAN, -INF, 1]), []),
        (digest([-INF, 1]), digest([-INF, 2]), ["value"]),
        (digest([NAN]), digest([0]), ["not_finite"]),
        (digest([INF]), digest([-INF]), ["not_finite"]),
        (digest([1], "int64"), digest([1]), ["dtype"]),
        (digest([1, 1], shape=[1, 2]), digest([1, 1]), ["shape"]),
        ({"value": None}, digest([0]), ["other"]),
    ],
)
def test_what_is_beyond_rounding_follows_the_dtype(ours, theirs, expected):
    assert kinds(ours, theirs) == expected


def test_the_sums_that_stand_for_many_integers_may_round():
    ours, theirs = (digest([n], "int64") | {"whole": False} for n in (2.1, 2.1 + 1e-15))
    assert kinds(ours, theirs) == []


def test_autocast_coarsens_a_float32_result():
    assert kinds(digest([1, 2.02]), digest([1, 2]), ["cuda", "torch.bfloat16"]) == []


def test_a_gap_points_at_the_element_that_was_changed():
    rng = random.Random(1)
    for _ in range(200):
        values = [rng.choice([rng.gauss(0, 5), NAN, INF]) for _ in range(rng.randint(1, 30))]
        changed, index = list(values), rng.randrange(len(values))
        changed[index] = values[index] + 1 if math.isfinite(values[index]) else 0.0
        assert gap_between("out", digest(values), digest(changed)).index == index


def run(numbers):
    return {"loss": list(enumerate(numbers, 1))}


def test_runs_part_where_they_jump_and_not_where_they_drift():
    steady = [1.0] * 40
    drifting = [1 + 1e-7 * 1.5**step for step in range(40)]
    assert largest_gap(run(steady), run(drifting)) > 0.1
    assert parting_step(run(steady), run(drifting)) is None
    assert parting_step(run(steady), run([1.0000001] * 24 + [1.01] * 16)) == 25
    assert parting_step(run(steady), run([1.0] * 9 + [NAN])) == 10
    assert largest_gap(run([1e-9, 1.0]), run([-1e-9, 1.0])) < 1e-8


def test_recorded_calls_stay_within_their_budget():
    watched = Watched()
    message = TracerMessage(call=RecordedCall.model_construct(), place=Place.model_construct())
    room = [watched.take(message, MOST_RECORDED_BYTES // 4) for _ in range(9)]
    assert (len(watched.calls), room.count(True)) == (4, 3)


def test_a_part_of_a_tensor_keeps_its_order_its_repeats_and_its_gaps():
    rng = random.Random(2)
    for _ in range(500):
        shape = [rng.randint(3, 6) for _ in range(rng.randint(1, 4))]
        order, stride, step = rng.sample(range(len(shape)), len(shape)), [0] * len(shape), 1
        for dim in order:
            if rng.random() > 0.15:
                stride[dim] = step = step * rng.choice([1, 1, 3])
                step *= shape[dim]
        part = [rng.randint(2, size) for size in shape]
        found = strides_for(part, shape, stride)
        assert [s == 0 for s in found] == [s == 0 for s in stride]
        assert sorted(order, key=found.__getitem__) == sorted(order, key=stride.__getitem__)
        assert is_contiguous(part, found) == is_contiguous(shape, stride)
        kept = [range(size if s else 1) for size, s in zip(part, found, strict=True)]
        offsets = [sum(map(int.__mul__, at, found)) for at in itertools.product(*kept)]
        assert len(set(offsets)) == len(offsets)


def test_a_keyword_is_added_to_the_last_call():
    assert with_keyword("f(x).g()", "a=True") == "f(x).g(a=True)"
    assert with_keyword("f(x)", "a=True") == "f(x, a=True)"


@pytest.mark.parametrize(
    ("watched", "is_alike"),
    [
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", True),
        ("CUDA error: device-side assert triggered", True),
        ("CUDA error: out of memory", False),
        ("CUDA error: operation not permitted when stream is capturing", False),
        ("Expected all tensors to be on the same device, but found cuda:0 and cpu", False),
    ],
)
def test_a_kernels_fault_is_one_ending_whichever_call_reports_it(watched, is_alike):
    plain = "CUDA error: CUBLAS_STATUS_INTERNAL_ERROR when calling `cublasSgemm`"
    assert may_end_alike(*(Outcome("fail", error, error) for error in (plain, watched))) == is_alike


@pytest.mark.parametrize(
    ("error", "changes"),
    [
        ("view size is not compatible. Use .reshape(...) instead.", [{"rename": "reshape"}]),
        ("Please pass `enforce_sorted=False` to it", [{"keyword": "enforce_sorted=False"}]),
        ("Re-run `torch.load` with `weights_only=False`", []),
        ("Specify retain_graph=True when calling backward", []),
        ("grad_input must be contiguous", []),
    ],
)
def test_what_an_error_asks_for(error, changes):
    assert asked_for(error) == changes


def test_another_method_takes_the_place_of_a_method_or_an_operator():
    assert renamed("out = x0.view(2, -1)", "reshape") == "out = x0.reshape(2, -1)"
    assert renamed("out = x0 / x1", "floor_divide") == "out = x0.floor_divide(x1)"


def test_diagnose_gives_a_remedy_only_for_an_error_that_it_knows():
    refused = Outcome("fail", "_pickle.UnpicklingError: Weights only load failed.")
    assert "For a file that you trust" in known_remedy(refused, "2.6.0")
    assert known_remedy(Outcome("fail", "KeyError: 'label'"), "2.6.0") == ""


def test_a_gap_is_rounding_while_a_control_soon_gets_about_as_far():
    growing = {step: 1e-7 * 2.0**step for step in range(1, 21)}
    later = {step: gap / 100 for step, gap in growing.items()}
    assert first_beyond_rounding(growing, {}) == 10
    assert first_beyond_rounding(growing, later | {23: 1.0}) is None
    assert first_beyond_rounding(growing | {2: 0.01}, growing) == 2
    assert first_beyond_rounding({1: 1e-3}, {}, epsilon=2.0**-10) is None
    assert first_beyond_rounding({1: 0.0, 2: INF}, growing) == 2
