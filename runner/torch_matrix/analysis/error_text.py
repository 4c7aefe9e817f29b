"""Finds the error in a log, and reduces it to a signature that is the same wherever it happens."""

import re

from torch_matrix.util.text import without_escapes
from torch_matrix.util.versions import release

LONGEST_MESSAGE = 1000
_RANK = re.compile(r"(?m)^\[rank\d+\]: ?")
_HEADER = re.compile(r"(?:Original )?Traceback \(most recent call last\):$")
_OF_A_WORKER = "\nOriginal Traceback (most recent call last):"
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]{0,200}(:|$)")
_CODE = re.compile(r"[\w.<>]{1,201} in `.*`")
_PYTEST_TOTALS = re.compile(r"=* ?(\d+ \w+, )*\d+ (failed|errors?)\b.{0,200} in [\d.]+ ?s")
# Where a traceback starts if nothing caught its exception.
_TOP_FRAME = re.compile(r'\s+File "(.*)", line \d+, in (<module>|_run_module_as_main|_bootstrap)\n')
# What follows an exception's own words.
_AFTERWORD = re.compile(
    r"Exception raised from|frame #|::matrix::|\[[WEI]\d* |Exception ignored|CUDA kernel errors"
    r"|Search for `cuda|You can try to repro|Error in atexit|\S+:\d+: \w*Warning"
)

# A number after one of these words says which error it is. Any other is a count.
_AFTER_NO_CODE = "(?i)" + "".join(
    f"(?<!{word}{joint})"
    for word in ("status", "errno", "error", "code", "signal")
    for joint in (" ", " -", "=", ": ", r" \(")
)
_VARYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?:\b[A-Za-z]:\\|(?<![\w/])(?:~|\.{1,2})?/(?=[\w.]))[^\s'\"`,;:()\[\]<>]+", "<path>"),
        (r"\b[\w.+-]{1,80}(?:/[\w.+-]{1,80}){1,30}\.\w{1,4}\b", "<path>"),
        (r"(<path>['\"]?|\w\.(?:py|cpp|cc|cu|cuh|h|c)['\"]?)(?::\d+)+", r"\1"),
        (r"\b(line|pid|pid\(s\)|process|rank|port|thread|GPU|device)([ =:]+)\d+(, \d+)*", r"\1\2N"),
        (r"\b0x[0-9a-fA-F]+\b", "<address>"),
        (r"\b(?:GPU-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[.,\d]*", "<time>"),
        (r"\b(localhost|\d{1,3}(?:\.\d{1,3}){3}):\d+", r"\1:N"),
        (r"\b\d{1,20}(?:\.\d+)? ?(?:[KMGT]i?B|bytes)\b", "<size>"),
        (r"(?<![\w.])\d{1,20}\.\d+m?s\b", "<time>"),
        (r"\[\d+(?:, \d+){0,20}\]|\b\d{1,20}(?:x\d+){1,20}\b", "<shape>"),
        (r"(?<!error )(?<!code )\(\d+(?:, \d+){0,20},?\)", "<shape>"),
        (r"(?<![\w.])-?\d{1,20}(?:\.\d+(?:e[-+]?\d+)?|e[-+]\d+)(?![\w]|\.\d)", "<number>"),
        (r"(?<![\w.])\d{1,20}(?:m?s|st|nd|rd|th)\b", "N"),
        (r"(?i)\b(step|epoch|iter|iteration|batch|worker|sample)([_-]?)\d+\b", r"\1\2N"),
        (rf"{_AFTER_NO_CODE}(?<![\w.])-?\d{{1,20}}(?:,\d{{3}})*(?!\w|\.\d)", "N"),
        (r"\s+", " "),
    )
]


def last_exception(log: str) -> str:
    """Return the exception of the last traceback in a text; "" if there is none."""
    lines = _RANK.sub("", without_escapes(log)).splitlines()
    if failure := _pytest_failure(lines):
        return failure
    starts = [
        index
        for index, line in enumerate(lines)
        if _HEADER.search(line[-60:])
        and not (index and lines[index - 1].startswith(("Exception ignored", "Error in atexit")))
    ]
    # A syntax error has a place but no traceback.
    starts = starts or [i for i, line in enumerate(lines) if line.startswith('  File "')][-1:]
    for start in reversed(starts[-3:]):
        for index in range(start + 1, len(lines)):
            if _EXCEPTION.match(lines[index]):
                words = _with_its_next_lines(lines[index : index + 8])
                return words if ":" in lines[index] else _with_its_code(lines[start : index + 1])
    return ""


def as_raised(error: str) -> str:
    """Return a worker's own error in place of the one with which a DataLoader hands it on."""
    return (_OF_A_WORKER in error and last_exception(error)) or error


def ends_with_traceback(log: str) -> bool:
    """Whether the last thing in a log is the exception of a traceback."""
    line = _RANK.sub("", last_line(log))
    exception = last_exception(log)
    if not exception:
        return False
    return line in exception.partition("\n")[0] or bool(_PYTEST_TOTALS.match(line))


def child_exception(log: str, script: str) -> str:
    """Return the exception that ended a process which `script` started; "" if none shows."""
    if ends_with_traceback(log):
        return last_exception(log)
    last = _RANK.sub("", without_escapes(log)).rpartition("Traceback (most recent call last):")[2]
    top = _TOP_FRAME.match(last)
    is_whole_process = top and not (top[2] == "<module>" and top[1].endswith(script))
    return last_exception(log) if is_whole_process else ""


def _pytest_failure(lines: list[str]) -> str:
    """The first error that pytest reports, with its test."""
    if not any(map(_PYTEST_TOTALS.match, lines[-20:])):
        return ""
    error = next((line[1:].strip() for line in lines if line.startswith("E   ")), "")
    tests = (line.split()[1] for line in lines if re.match(r"(FAILED|ERROR) \S+\.py", line))
    test = next(tests, "").partition("::")[2]
    return ": ".join(filter(None, (test, error)))[:LONGEST_MESSAGE]


def _with_its_code(traceback: list[str]) -> str:
    """An exception without words, as from a bare `assert`, is known by the line that raised it."""
    name = traceback[-1].rstrip()
    frames = [index for index, line in enumerate(traceback) if line.startswith('  File "')]
    code = traceback[frames[-1] + 1] if frames else ""
    return f"{name} in `{code.strip()[:200]}`" if code.startswith("    ") else name


def _with_its_next_lines(lines: list[str]) -> str:
    kept = [lines[0].rstrip()]
    for line in lines[1:]:
        if _AFTERWORD.match(line) or _HEADER.search(line[-60:]):
            break
        if line.strip():
            kept.append(line.rstrip())
        elif not kept[-1].endswith(":"):
            break
    return "\n".join(kept)[:LONGEST_MESSAGE]


def last_line(log: str) -> str:
    """The last thing that the script itself said, before any dump of a fatal signal."""
    said = without_escapes(log).partition("Fatal Python error: ")[0]
    lines = (line.strip() for line in reversed(said.splitlines()))
    return next((line[:300] for line in lines if line and not line.startswith("::matrix::")), "")


def signature(message: str) -> str:
    """Return the first line, without paths, addresses, counts and measurements."""
    first, _, rest = message.partition("\n")
    text = f"{first} {rest.partition(chr(10))[0]}" if first.endswith(":") else first
    text = text[:LONGEST_MESSAGE]
    if _CODE.fullmatch(text):
        return text[:240]  # Its numbers and paths are the script's own, and never vary.
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return text.strip()[:240]


def without_release(mark: str, torch: str) -> str:
    """An error that names the release that it met is the same error on the next one."""
    version = re.escape(release(torch))
    if not version or _CODE.fullmatch(mark):
        return mark
    return re.sub(rf"(?<![\d.]){version}(\+\w+)?(?!\.?\d)", "<version>", mark)


def reason_in(log: str) -> str:
    """Return why a process stopped: its last exception, or else its last words."""
    return last_exception(log) or last_line(log) or "it gave no reason"
