"""Watches the new side of `matrix upgrade`. Its job has:

sites       the old side computes every call at these
rescued     it computes those calls at these that raise
stand_ins   functions that this release lacks, whose calls it computes too
"""

import functools
import sys
import types
from contextlib import suppress
from typing import Any, Dict, Set

import torch

from ..probes.imports import after_import
from . import lines, patches
from .calls import Call, MethodCall, ModuleCall
from .describe import describe
from .patch_modules import MADE_AT
from .recorder import CallRecorder
from .substitution import Swapper
from .watcher import CallSite, in_words

#: So many different errors are sent with their calls. A script may catch any number.
_MOST_ERRORS = 200


class RemovedError(AttributeError):
    """A stand-in was called."""


class Upgrader(CallRecorder, Swapper):
    """Records calls, reports those that raise, and goes on past the ones that the job names."""

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._reported: Set[str] = set()
        for stand_in in job["stand_ins"]:
            _stand_in(**stand_in)

    def handle(self, call: Call, site: CallSite) -> Any:
        if site.name in self.job["sites"]:
            return self._elsewhere(call, site, "")
        try:
            return CallRecorder.handle(self, call, site)
        except Exception as error:
            raised = in_words(error)
            if site.name not in self.job["rescued"] and not isinstance(error, RemovedError):
                self._report(call, site, raised)
                raise
        return self._elsewhere(call, site, raised)

    def _report(self, call: Call, site: CallSite, raised: str) -> None:
        key = site.name + raised[:40]
        if key not in self._reported and len(self._reported) < _MOST_ERRORS:
            self._reported.add(key)
            with suppress(Exception):
                described = describe(call, is_whole=True)[0]
                # The runner keeps one call for each text, and many lines may have one error.
                text = f"{raised}\n{site.name}"
                self.send(raised=text, place=self.place(call, site), captured=described)

    def place(self, call: Call, site: CallSite) -> Dict[str, Any]:
        made_at = MADE_AT.get(call.owner) if isinstance(call, ModuleCall) else None
        return dict(super().place(call, site), made_at=made_at)

    def end_step(self) -> None:
        self._send_lines()
        super().end_step()

    def finish(self) -> None:
        super().finish()
        self._send_lines()

    def _send_lines(self) -> None:
        text = lines.unsent()
        if text:
            self.send(topic="lines", text=text)


def _stand_in(owner: str, name: str, is_module_gone: bool) -> None:
    """Put a watched function that raises in the place of one that was removed."""

    def removed(*args: Any, **kwargs: Any) -> Any:
        raise RemovedError(f"{owner}.{name}")

    def put_into(module: Any) -> None:
        is_torchs = owner in ("torch", "torch.nn.functional")
        source = owner if is_torchs else f"__import__({owner!r}, fromlist=['_'])"
        # A module may have taken the function's name, as `torch.fft` did.
        vars(removed).update(getattr(vars(module).get(name), "__dict__", {}))
        setattr(module, name, patches.Function(f"{source}.{name}", removed))

    if owner == "torch.Tensor":
        method = patches.method(MethodCall, name, removed)
        # The watcher's own wrappers are put on later, and must not lie on this one.
        setattr(torch.Tensor, name, property(lambda tensor: functools.partial(method, tensor)))
    elif is_module_gone:
        put_into(sys.modules.setdefault(owner, types.ModuleType(owner)))
    else:
        after_import(owner, put_into)
