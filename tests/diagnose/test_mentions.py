"""An error that is only named, or is over, raises no alarm. One that is told in prose does."""

import pytest

from torch_matrix.diagnosis.diagnosis import diagnose_text

OOM = "CUDA out of memory"
RAISED = f"RuntimeError: {OOM}. Tried to allocate 2 GiB\n"
KEY_ERROR = "KeyError: 'labels'\n"

INNOCENT = {
    "cured in prose": f'We had "{OOM}" and solved it with AMP. Now the loss is flat.',
    "cured traceback": f"{RAISED}Update: a smaller crop took care of that.\n{KEY_ERROR}",
    "cure names it": f"{RAISED}At first I saw {OOM}, which is gone. Accuracy is stuck.",
    "cured the issue": f"{RAISED}I fixed the issue. Now I get\n{KEY_ERROR}",
    "cured, then a complaint": f'We had "{OOM}" but it is gone. The loss is not falling.',
    "no longer": f"The {OOM} no longer appears. Outputs differ with the same seed.",
    "used to": f"I used to get {OOM}. Why are checkpoints so large?",
    "denied": f'This is not a duplicate of "{OOM}".',
    "ticked chore": f"- [x] I checked the wiki page on {OOM}",
    "empty box": f"- [ ] {OOM}\n- [x] Other",
    "comment": f"<!--\nKnown errors:\n{RAISED}-->\nThe icon is blurred.",
    "supposed": f"If you encounter {OOM}, lower the batch.",
    "guarded": f"I use batch 2 to avoid {OOM}. Is that bad for BatchNorm?",
    "condition": f"if '{OOM}' in str(error):",
    "assignment": f'MESSAGE = "{OOM}"',
    "list": f'MARKERS = [\n"{OOM}",\n]',
    "raise": f'def f():\nraise RuntimeError("{OOM}")',
    "except": "except (ValueError, torch.cuda.OutOfMemoryError) as error:",
    "test": "with pytest.raises(torch.OutOfMemoryError):",
    "request": "Feature request: a hook that runs on torch.OutOfMemoryError.",
    "outranked": f"I thought of {OOM}, but the log ends with\n{KEY_ERROR}",
}
REAL = {
    "prose": f'Each run ends in "{OOM}" for me.',
    "question": f"How do I avoid {OOM}?",
    "if I": f'If I use the large model I get "{OOM}"',
    "ticked symptom": f"- [x] {OOM}\n- [ ] Other",
    "after a cure": f"{KEY_ERROR}I fixed that. Now I get {OOM}.",
    "another was cured": f"{RAISED}Earlier I had a KeyError and fixed it, and now this.",
    "cure ends it": f"{RAISED}Edit: fixed it with a smaller batch.",
    "came back": f"{RAISED}AMP fixed it for a day, but now it is back.",
    "not cured": f"{RAISED}Nothing fixed it. Now what?",
    "cured for others": f"{RAISED}In another thread it was solved by AMP. Now I am lost.",
    "no error was fixed": f"{RAISED}I fixed the seed and now it stops at step 4.",
    "code and traceback": f'if "{OOM}" in str(e):\n{RAISED}',
    "comment on code": f"y = net(x)  # RuntimeError: {OOM}",
    "last frame": f'File "a.py", line 3, in f\nraise RuntimeError("{OOM}")',
    "request with an error": f"Feature request: tiling. On large images we get {OOM}.",
    "workaround fails": f"I get {OOM}. I tried --tile, but that gives\n{KEY_ERROR}",
    "handler fails": f"{RAISED}During handling of the above exception:\n{KEY_ERROR}",
}


@pytest.mark.parametrize("text", INNOCENT.values(), ids=INNOCENT)
def test_no_alarm(text):
    assert diagnose_text(text).cause in ("unknown", "not_environment")


@pytest.mark.parametrize("text", REAL.values(), ids=REAL)
def test_alarm(text):
    assert diagnose_text(text).cause == "out_of_memory"


def test_a_printed_cause_outranks_a_told_one():
    text = f"I suspected no kernel image at first.\n{RAISED}"
    assert diagnose_text(text).cause == "out_of_memory"
