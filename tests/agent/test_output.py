"""Notes and losses are read from the whole output, however it is cut into pieces."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.agent.output import Output


def read(text, piece=1 << 16):
    output, data = Output(), text.encode()
    for start in range(0, len(data), piece):
        output.add(data[start : start + piece])
    return output


@pytest.mark.parametrize(
    "text",
    [
        "loss nan",
        "loss 0.5\nloss: inf\nsaved\n",
        "Epoch 3, Loss = -Inf",
        "{'loss': nan, 'epoch': 1.0}",
        '{"train_loss": NaN}',
        '{"loss": Infinity}',
        "loss tensor(nan, grad_fn=<MeanBackward0>)",
        "loss: tensor([nan])",
        "train/loss=0.3 val/loss=nan",
        " 90%|###| 9/10 [00:01, loss=0.2]\r100%|####| 10/10 [00:01, loss=nan]",
        "final loss is nan.",
        "Loss (train): nan",
        "loss after 10 steps: nan",
        "losses: [0.5, 0.4, nan]",
        "\x1b[1mloss\x1b[0m: \x1b[31mnan\x1b[0m",
        "Loss_D: nan Loss_G: 0.1",
        "loss nan\nbest loss 0.25",
        "loss: nan\nloss scale: 1024",
        "step 40 loss nan\nsaved runs/step=12-loss=0.31.pt",
        "loss nan\nthe starting loss was 1.9",
        "train loss nan\nreg loss 0.0",
        "{'eval_loss': nan}\n{'train_loss': 0.0}",
        "kl_loss 0.2\nkl_loss inf",
        "Test set: Average loss: nan, Accuracy: 980/10000 (10%)",
    ],
)
def test_a_last_loss_that_is_not_finite(text):
    assert read(text).notes().bad_losses


@pytest.mark.parametrize(
    "text",
    [
        "loss nan\nloss 0.3",
        "loss inf, skipping\nstep 2 loss 1e-3",
        "loss 0.3\nbest_loss inf",
        "loss 0.3, best val loss: inf",
        "loss_scale: inf",
        "loss info: fine",
        "loss is nan: False",
        "no loss is NaN",
        "the loss is not nan",
        "lossless nan",
        "loss 0.1 grad_norm nan",
        "loss = nan_to_num(x)",
        "loss 0.2 minValLoss=inf",
        "Config(loss_cap=inf, worst_loss=-inf)",
        "loss 0.2\nbatches with loss inf/nan: 0",
        "loss 0.2\nthe loss is nan-safe",
    ],
)
def test_a_last_loss_that_is_finite_or_no_loss(text):
    assert read(text).notes().bad_losses == []


@given(st.integers(200, 70_000), st.sampled_from(["", "50%|##", "[rank1]: ", "\r"]))
def test_a_note_counts_wherever_it_falls(piece, before):
    filler = f"step 1 loss 0.5 {'.' * 143}\n" * 900
    text = f"{filler}{before}::matrix::wrong x is off\n::matrix::value a=1\n{filler * 2}"
    output = read(text, piece)
    assert "x is off" not in output.log()
    assert (output.notes().wrong, output.notes().values) == ("x is off", {"a": "1"})


def test_source_code_in_a_traceback_is_no_note():
    assert read('    if bad: print("::matrix::wrong bad")\n').notes().wrong is None


@given(st.integers(0, 400))
def test_the_log_is_never_cut_within_a_word(shift):
    word = "s" * 399
    log = read("x" * shift + f" {word}" * 2000).log()
    assert {w for w in log.split() if "ss" in w} == {word}


@pytest.mark.parametrize("unit", ["loss", "loss ", "loss [1, ", "a b loss_", "::matrix::", "\r"])
def test_odd_output_takes_no_time(unit):
    began = time.process_time()
    read(unit * (500_000 // len(unit))).notes()
    assert time.process_time() - began < 3
