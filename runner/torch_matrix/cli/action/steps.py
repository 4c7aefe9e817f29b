"""What the Action does before and around `matrix run`. Its inputs are `INPUT_*` variables."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from datetime import date
from itertools import takewhile
from pathlib import Path

from torch_matrix import github
from torch_matrix.api.baseline import Baseline
from torch_matrix.build.unpacked import UNPACKED
from torch_matrix.cli.action import runner
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.result import Run
from torch_matrix.report import render
from torch_matrix.report.changes import compare
from torch_matrix.report.verdict import Breakage, verdict_on
from torch_matrix.runs.tally import exit_status
from torch_matrix.settings import load_settings
from torch_matrix.store.folder import MANIFEST, read_run
from torch_matrix.util.files import digest, show_size
from torch_matrix.util.text import one_line, plain

_MATRIX = Path(sys.executable).with_name("matrix")
_BASELINE_FILE = "baseline.json"
#: The folders of the cache that hold downloads and built packages. Environments follow from them.
_CACHED = ("wheels", UNPACKED, "uv")
#: Half of what GitHub keeps for a repository. More would push out its other caches.
_LARGEST_CACHE = 5 << 30
#: GitHub shows no more errors of one step.
_MOST_ANNOTATIONS = 10


def prepare() -> None:
    """Name the job's files, and download its baseline."""
    folder = Path(tempfile.mkdtemp(prefix="matrix-", dir=os.environ["RUNNER_TEMP"]))
    name = _job_name()
    baseline_name = f"matrix-baseline-{name}"
    baseline = os.environ["INPUT_BASELINE"]
    if baseline == "default-branch":
        baseline = _download_baseline(baseline_name, folder / "earlier.json")
    cache_prefix = f"matrix-{os.environ['RUNNER_OS']}-{os.environ['RUNNER_ARCH']}-{name}-week"
    runner.set_outputs(
        {
            "matrix": str(_MATRIX),
            "results": str(folder / "results"),
            "results-name": f"matrix-results-{name}",
            "baseline": "" if baseline == "none" else baseline,
            "baseline-name": baseline_name,
            "cache-paths": "\n".join(map(str, _cached_folders())),
            "cache-prefix": cache_prefix,
            # A cache cannot be changed, so each week starts a new one from the last.
            "cache-key": f"{cache_prefix}{date.today():%G-%V}",
        }
    )


def run() -> None:
    """Run the matrix and report on it. A later step fails, once the results are uploaded."""
    results, baseline = Path(os.environ["INPUT_RESULTS"]), os.environ["INPUT_BASELINE_FILE"]
    arguments = ["--out", str(results), *_arguments()]
    status = _matrix_run(["--against", baseline, *arguments] if baseline else arguments)
    is_downloaded = baseline and os.environ["INPUT_BASELINE"] == "default-branch"
    if status == InputError.exit_code and is_downloaded:
        # After a change of the command, the default branch could otherwise never store another.
        baseline, status = "", _matrix_run(arguments)
        if status != InputError.exit_code:
            runner.annotate("warning", "The baseline does not fit, so every failure counts.")
    outputs = {"exit-status": str(status)}
    if status in (0, 1, 3) and (results / MANIFEST).is_file():
        table = read_run(results)
        _publish(table, Baseline([baseline], results).beside(table) if baseline else None)
        # A run with gaps would make the failures that are known there look new.
        if runner.is_on_default_branch() and exit_status(table.cells) != MatrixError.exit_code:
            file = results.with_name(_BASELINE_FILE)
            file.write_text(render(table, "json"), encoding="utf-8")
            outputs |= {"new-baseline": str(file), "save-cache": str(_is_worth_caching()).lower()}
    else:
        runner.annotate("error", f"matrix run ended with status {status}; its log says why.")
    runner.set_outputs(outputs)


def _job_name() -> str:
    """Return a name for artifacts and caches that no other job of the repository has."""
    given, job = os.environ["INPUT_NAME"], os.environ["GITHUB_JOB"]
    whole = given or [os.environ["GITHUB_WORKFLOW"], job, os.environ["INPUT_JOB_INDEX"]]
    readable = re.sub(r"[^\w.-]+", "-", given or job, flags=re.ASCII)[:80]
    return readable if readable == given else f"{readable}-{digest(whole)[:8]}"


def _download_baseline(name: str, file: Path) -> str:
    branch, this_run = runner.default_branch(), int(os.environ["GITHUB_RUN_ID"])
    # A run that is tried again must not find its own failures, or later ones, in its baseline.
    before = this_run if runner.is_on_default_branch() else sys.maxsize
    token = os.environ["INPUT_TOKEN"]
    content = github.read_artifact(name, _BASELINE_FILE, branch, before, token)
    if content is None:
        runner.annotate("notice", f"{branch} has no baseline yet, so every failure counts.")
        return ""
    file.write_bytes(content)
    return str(file)


def _arguments() -> list[str]:
    try:
        words = shlex.split(os.environ["INPUT_ARGS"].replace("\\\n", ""))
    except ValueError as error:
        raise InputError(f"args: {error}") from None
    for word in takewhile(lambda word: word != "--", words):
        if (flag := word.partition("=")[0]) in ("--out", "--against"):
            remedy = "Use the input `baseline`, and the output `results`."
            raise InputError(f"args: the Action sets {flag} itself", remedy)
    return words


def _matrix_run(arguments: list[str]) -> int:
    with runner.commands_stopped():
        status = subprocess.run([_MATRIX, "run", *arguments]).returncode
    return status if status >= 0 else 128 - status


def _publish(table: Run, baseline: Run | None) -> None:
    """Write the job's summary, and annotate each line at which something fails that counts."""
    runner.add_summary(render(table, "md", baseline))
    verdict = verdict_on(table, compare(table, baseline or Run()))
    for one, *_ in verdict.by_error[:_MOST_ANNOTATIONS]:
        where = one.sentence if baseline else f"{one.name} in {one.places}"
        title = one_line(f"{one.name} {'is newly broken' if baseline else 'fails'}", 200)
        runner.annotate("error", plain(f"{one.message}\n{where}"), title=title, **_place(one))
    for reason in verdict.untested[:_MOST_ANNOTATIONS]:
        runner.annotate("warning", reason, title="Not tested in full")


def _place(one: Breakage) -> dict[str, str]:
    """Return a failure's `file`, from the repository's root, and its `line`."""
    name, _, line = one.location.rpartition(":")
    root, case = Path(os.environ["GITHUB_WORKSPACE"]).resolve(), one.cells[0].case
    if not name:
        return {}
    # A location starts from where its case ran, which results do not record.
    folders = [Path(folder) for folder, _, _ in os.walk(root) if Path(folder, name).is_file()]
    own = [folder for folder in folders if folder.name == case]
    current = [folder for folder in folders if folder == Path.cwd()]
    files = {os.path.relpath(folder / name, root) for folder in current or own or folders}
    return {"file": files.pop(), "line": line} if len(files) == 1 else {}


def _cached_folders() -> list[Path]:
    return [load_settings().cache_dir / name for name in _CACHED]


def _is_worth_caching() -> bool:
    if os.environ["INPUT_CACHE_STEP"] != "success":  # The cache is turned off.
        return False
    files = (file.lstat() for folder in _cached_folders() for file in folder.rglob("*"))
    size = sum({file.st_ino: file.st_size for file in files}.values())
    if size > _LARGEST_CACHE:
        message = f"{show_size(size)} of downloads are too much to cache. --cuda cpu needs less."
        runner.annotate("notice", message)
    return 0 < size <= _LARGEST_CACHE
