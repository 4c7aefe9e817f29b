"""Starts the watcher that the runner's job asks for."""

import os

import torch

from ..probes import ending
from . import (
    changes,
    compiled,
    faults,
    link,
    manual_steps,
    neighbours,
    patch_compilers,
    patch_modules,
    patch_training,
    patches,
    recorder,
    seeding,
    sharing,
    substitution,
    timing,
    upgrading,
    watcher,
)

_WATCHERS = {
    "watch": watcher.Watcher,
    "record": recorder.CallRecorder,
    "capture": recorder.Capture,
    "neighbours": neighbours.NeighbourCapture,
    "locate": faults.Locator,
    "swap": substitution.Swapper,
    "change": changes.Changer,
    "widen": changes.Widener,
    "time": timing.CallTimer,
    "upgrade": upgrading.Upgrader,
}


def begin() -> None:
    job = link.job()
    if job["mode"] == "replay":
        return
    # Each run has its own temporary folder, where Inductor would build its kernels again.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", os.path.join(link.SHARED, "inductor"))
    if job["mode"] != "plain":
        seeding.seed(job["seed"] + 1000 * int(os.environ.get("RANK") or 0))
    chosen = None
    if job["mode"] in _WATCHERS:
        chosen = _WATCHERS[job["mode"]](job)
        exec("\n".join(job.get("top", ())), {"torch": torch})
        if "share" in job:
            sharing.install(chosen)
        patches.install(chosen)
        patch_modules.install()
        patch_training.install()
        patch_compilers.install()
        ending.before_end.append(chosen.finish)
    if "compiling" in job:
        compiled.install(job["compiling"], chosen)
    manual_steps.install()
