"""Losses and named numbers are read from printed text as curves."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.agent.output import Output
from torch_matrix.agent.series import MOST_LOSSES, MOST_POINTS, SeriesReader, without_colour


def series_in(text, patterns=None):
    reader = SeriesReader(patterns or {})
    reader.read(without_colour(text))
    return reader.series()


def numbers(text, **patterns):
    return {name: [y for _, y in points] for name, points in series_in(text, patterns).items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("step 0 loss 1.5\r\nstep 1 loss nan\r\nloss 1e-3", {"loss": [1.5, None, 0.001]}),
        ("train loss 4.2, val loss 4.3", {"train loss": [4.2], "val loss": [4.3]}),
        ("Loss (train): 1\nLoss (val): 2", {"train Loss": [1], "val Loss": [2]}),
        ("Test set: Average loss: 0.05, Accuracy: 9/10", {"average loss": [0.05]}),
        ("{'loss': 0.7, 'eval_loss': 0.9, 'epoch': 1.0}", {"loss": [0.7], "eval_loss": [0.9]}),
        ("loss1=1 loss2=2\nloss1=3 loss2=4", {"loss1": [1, 3], "loss2": [2, 4]}),
        ("\x1b[1mloss\x1b[0m: tensor(0.25, grad_fn=<Mean>)", {"loss": [0.25]}),
        ("\rloss=3\rloss=3\rloss=2\rloss=2\rloss=2\r", {"loss": [3, 2]}),
        ("best loss 0.1, loss_scale 1024, loss_time 0.3", {}),
    ],
)
def test_losses_as_scripts_print_them(text, expected):
    assert numbers(text) == expected


def test_a_pattern_finds_its_number_and_one_that_finds_none_is_listed():
    text = " * Acc@1 71.2, Acc@5 90%\nAcc@1 n/a\n * Acc@1 72.\n"
    found = numbers(text, top1=r"Acc@1 (\S+)", top5=r"Acc@5 (\S+)", bleu=r"BLEU (\S+)")
    assert found == {"top1": [71.2, 72], "top5": [90], "bleu": []}


@given(st.integers(1, 1500), st.integers(50, 5000))
def test_a_long_curve_is_thinned_evenly_however_the_output_is_cut(count, piece):
    data = "".join(f"loss {n}\n" for n in range(count)).encode()
    output = Output()
    for start in range(0, len(data), piece):
        output.add(data[start : start + piece])
    positions, values = zip(*output.notes().series["loss"], strict=True)
    assert positions == values
    assert (positions[0], positions[-1]) == (0, count - 1)
    assert min(count, MOST_POINTS // 2) <= len(positions) <= MOST_POINTS + 1
    assert len({b - a for a, b in pairwise(positions[:-1])}) <= 1


def test_the_names_are_bounded():
    assert len(series_in("".join(f"loss_{n} 1\n" for n in range(1000)))) == MOST_LOSSES
