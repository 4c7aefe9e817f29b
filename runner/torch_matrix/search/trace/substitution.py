"""Runs the script while another side computes some of its lines, forward and backward."""

from collections.abc import Collection

from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.side import Listener, TracedSide
from torch_matrix.search.trace.symptoms import Reference, ReplayTrial
from torch_matrix.search.trace.watched import Watched


class Substitution:
    """One run of `side` in which `reference` computes every call at the sites of `places`.

    With `noise`, each of those results is moved by about that fraction of itself. With `on_error`,
    it also computes any call that raises, so that the script goes on past it.
    """

    def __init__(
        self,
        side: TracedSide,
        reference: Reference,
        places: Collection[Place],
        noise: float = 0.0,
        on_error: bool = False,
    ) -> None:
        self._side, self._reference, self._places = side, reference, places
        self._noise, self._on_error = noise, on_error
        #: By site: the first call that raised and that the reference computed, and its error.
        self.rescued: dict[str, tuple[Place, str]] = {}
        #: How many calls got the reference's results. The others ran as they are.
        self.count = 0
        self._dtypes: dict[str, str] = {}

    def run(self, listener: Listener | None = None) -> Watched:
        """`listener` sees every message, and may end the run at any but a call to compute."""

        def listen(message: TracerMessage, watched: Watched) -> object:
            answer = listener(message, watched) if listener else None
            return self._compute(message.swap, message) if message.swap else answer

        try:
            sites = [place.site for place in self._places]
            return self._side.watch("swap", listen, sites=sites, on_error=self._on_error)
        finally:
            if any(place.phase == "optimizer" for place in self._places):
                self._reference.side.end_replays()  # It has kept the optimizer's averages.

    def _compute(self, call: RecordedCall, message: TracerMessage) -> object:
        """A call with no place is the backward pass of an earlier one."""
        place = message.place
        if place and self._reference.is_cpu:
            own = self._side.replay(call, {}).get("results", {})
            self._dtypes = {label: result.get("dtype", "") for label, result in own.items()}
        trial: ReplayTrial = {"whole": True, "noise": self._noise, "dtypes": self._dtypes}
        trial["backward"] = None if place else "real"
        answer = self._reference.replay(call, trial)
        if "error" in answer and message.raised:
            # An earlier call may have given the reference's own run other strides.
            standard = [tensor.name for tensor in call.tensors]
            answer = self._reference.replay(call, trial | {"standard": standard})
        if "error" in answer or any("sampled" in result for result in answer["results"].values()):
            return {}
        self.count += 1
        if place and message.raised:
            self.rescued.setdefault(place.site, (place, self._side.hide(message.raised)))
        return answer
