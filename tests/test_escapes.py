import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.analysis.error_text import last_exception, last_line, signature
from torch_matrix.util.text import plain, without_escapes

codes = st.sampled_from(
    ["\x1b[1;31m", "\x1b[38:5:9m", "\x1b[?25l", "\x1b[2 q", "\x1b(B\x1b[m", "\x1b]0;a title\x07"]
) | st.integers(0, 10**8).map("\x1b]8;id={};https://example.org\x1b\\".format)


@given(codes, codes, codes)
def test_colours_and_links_change_neither_a_signature_nor_what_is_shown(first, second, third):
    line = f"{first}OSError{second}: see [1] (B){third}"
    log = f'Traceback (most recent call last):\n  File "a.py", line 1\n{line}\n'
    assert last_line(log) == plain(line) == "OSError: see [1] (B)"
    assert signature(last_exception(log)) == "OSError: see <shape> (B)"


@pytest.mark.parametrize("start", ["\x1b[", "\x1b]"])
@pytest.mark.parametrize("codes_begun", [1, 100_000])
def test_codes_that_never_end_are_kept_and_take_linear_time(start, codes_begun):
    text = (start + "1" * (1_000_000 // codes_begun)) * codes_begun
    began = time.process_time()
    assert without_escapes(text) == text
    assert time.process_time() - began < 2
