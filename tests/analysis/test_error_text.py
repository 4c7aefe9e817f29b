import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.analysis.error_text import last_exception, signature, without_release

HEAD = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    f()\n'
PYTEST = (
    "    def test_io(n):\n>       read(n)\nE       OSError: gone\n\na.py:3: OSError\n"
    "FAILED a.py::test_io[2] - OSError: go...\n===== 1 failed, 2 passed in {}s =====\n"
)
paths = st.lists(st.from_regex(r"[a-z][a-z0-9_.-]{0,8}", fullmatch=True), min_size=1, max_size=4)


@given(paths, st.integers(1, 10**6), st.integers(0, 2**48), st.floats(0.01, 900))
def test_one_error_has_one_signature_wherever_it_happens(parts, number, address, size):
    message = (
        f'RuntimeError: ASSERT FAILED at "/{"/".join(parts)}/Conv.cpp":{number}, pointer '
        f"{address:#x}, worker (pid {number}), tried to allocate {size:.2f} MiB"
    )
    assert signature(message) == (
        'RuntimeError: ASSERT FAILED at "<path>", pointer <address>, worker (pid N), '
        "tried to allocate <size>"
    )


@pytest.mark.parametrize(
    "text",
    [
        "CUDNN_STATUS_BAD_PARAM on sm_86",
        "use div or / or // here",
        "needs 9.19.0",
        "exit status 3",
        "cuda runtime error (38)",
        "Float16 in conv2d",
    ],
)
def test_what_tells_errors_apart_is_kept(text):
    assert signature(text) == text


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (f"{HEAD}KeyError: 1\n\nDuring handling:\n\n{HEAD}ValueError: b\n", "ValueError: b"),
        (f"{HEAD}Spawned: \n\n-- Process 1 terminated:\n{HEAD}OSError: c\n", "OSError: c"),
        (f"{HEAD}ValueError: a\nException ignored in: <f>\n{HEAD}KeyError: 1\n", "ValueError: a"),
        ("".join(f"[rank0]: {line}\n" for line in f"{HEAD}E: d".splitlines()), "E: d"),
        ('  File "a.py", line 1\n    (\n    ^\nSyntaxError: open\n', "SyntaxError: open"),
        (f"50%|###{HEAD}AssertionError\n", "AssertionError in `f()`"),
        (PYTEST.format("0.14"), "test_io[2]: OSError: gone"),
        ("all is well\n", ""),
    ],
)
def test_the_exception_that_ended_the_process(log, expected):
    assert last_exception(log) == expected


@given(st.integers(1, 9999), st.sampled_from(["1.6.0", "2.1.2+cu121"]))
def test_sizes_durations_and_the_release_do_not_split_an_error(n, torch):
    message = f"E: size ({n}) of [{n}, 3] and {n}x3 after {n}.5s on {torch}, not 1.6.01"
    assert without_release(signature(message), torch) == (
        "E: size <shape> of <shape> and <shape> after <time> on <version>, not 1.6.01"
    )


@given(st.integers(-5, 10**7), st.integers(0, 10**7))
def test_steps_and_counts_do_not_split_an_error(a, b):
    message = f"E: Mismatched: {a} / {b:,} at step={b}, in epoch_{b} (the {b}th, {b}ms) [Errno 2]"
    expected = "E: Mismatched: N / N at step=N, in epoch_N (the N, N) [Errno 2]"
    assert signature(message) == signature(expected) == expected


@pytest.mark.parametrize("unit", ["a/", "1", "1.", "/", "Traceback (most recent call last):\n"])
def test_odd_output_takes_no_time(unit):
    began = time.process_time()
    text = unit * (250_000 // len(unit))
    assert len(signature(last_exception(text) or text)) <= 240
    assert time.process_time() - began < 1
