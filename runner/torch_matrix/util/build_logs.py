"""Turns the log of a failed build into an error with its reason and a remedy."""

import re

from torch_matrix.errors import BuildError
from torch_matrix.util.redact import Redactor
from torch_matrix.util.text import one_line, without_escapes

_ERROR_LINE = re.compile(
    r"(?i:error|critical)\b|E: |No solution|Failed to|[\w.]+(Error|Exception)\b"
)
#: Of a long error, the characters to keep from its start (what failed) and its end (why).
_HEAD, _TAIL = 160, 440


def build_failure(failure: str, log: str) -> BuildError:
    """Turn a tool's output into an error whose message ends with the reason."""
    log = Redactor()(without_escapes(log))
    lines = _error_lines(log)
    # uv's hints follow the reason.
    last_error = max(
        (i for i, line in enumerate(lines) if _ERROR_LINE.match(line)), default=len(lines)
    )
    end = next(
        (i for i in range(last_error, len(lines)) if lines[i].startswith("hint: ")), len(lines)
    )
    error = " ".join(lines[:end])
    hints = " ".join(line for line in lines[end:] if "usually indicate" not in line)
    # The frames of a traceback would mislead: `line 401` is no HTTP status.
    remedy = remedy_for(" ".join(lines) if "Traceback" in log else log) or one_line(hints)
    if len(error) > _HEAD + _TAIL:
        error = f"{error[:_HEAD].rsplit(' ', 1)[0]} ... {error[-_TAIL:].split(' ', 1)[-1]}"
    return BuildError(f"{failure}: {error}", remedy, log[-200_000:])


def step_failure(failure: str, log: str, engine_error: str) -> BuildError:
    """Name the Dockerfile step that failed, and end with what it printed."""
    steps = re.sub(r"(?m)^(?:\[\d+/\d+\] )?STEP (\S+): ", r"Step \1 : ", log)  # Podman's.
    step, _, rest = steps.rpartition("\nStep ")[2].partition("\n")
    printed = re.sub(r"(?m)^ ---> .*\n|Removing intermediate container .*\n", "", rest).strip()
    if printed:  # Otherwise the engine's own error names the step.
        failure += f" at `{one_line(step.partition(' : ')[2], 80)}`"
    error = build_failure(failure, printed or engine_error)
    error.log = f"{log[-200_000:]}\n{engine_error}\n"
    return error


def _error_lines(output: str) -> list[str]:
    """Return the lines from the first error to the end, without the frames of tracebacks."""
    lines = [text for line in output.splitlines() if (text := line.strip(" \t│├└╰─▶×"))]  # noqa: RUF001
    if len(lines) > 1 and lines[-1].startswith("critical libmamba Could not solve"):
        lines.pop()  # micromamba repeats its heading after the reason.
    errors = [index for index, line in enumerate(lines) if _ERROR_LINE.match(line)]
    tracebacks = [index for index, line in enumerate(lines) if line.startswith("Traceback")]
    if not errors:
        return lines[-3:]
    if tracebacks and errors[-1] > tracebacks[-1]:
        heading = [lines[errors[0]]] if errors[0] < tracebacks[0] else []
        return heading + lines[next(index for index in errors if index > tracebacks[-1]) :]
    return lines[errors[0] :]


def remedy_for(text: str) -> str:
    """Return what to do about a known trouble of the machine or the network, or ""."""
    remedies = {
        r"No space left|Disk quota|Failed writing|writing output": (
            "The disk is full. Free some space; `matrix clean` helps."
        ),
        r"(?i)certificate|UnknownIssuer": "Point SSL_CERT_FILE at your network's CA bundle.",
        r"\b40[13]\b|Unauthorized": "Check the credentials in PIP_INDEX_URL, or in ~/.netrc.",
        r"(?i)dns error|resolve host|name resolution|NameResolution|Connect|timed out|timeout": (
            "Check the network. The settings are HTTPS_PROXY, PIP_INDEX_URL, MATRIX_TORCH_INDEX, "
            "MATRIX_CONDA_MIRROR and, for images, MATRIX_BUILD_NETWORK=host."
        ),
        r"Unable to locate package|no installation candidate": "Check the names under `apt`.",
        r"apt-get: (command )?not found": "`apt` needs an image based on Debian or Ubuntu.",
        r"executable stack": "This glibc refuses a library of that age. Use the docker backend.",
        r"matching platform tag": "Most old builds of torch exist only for Linux on x86-64.",
    }
    return next((remedy for sign, remedy in remedies.items() if re.search(sign, text)), "")
