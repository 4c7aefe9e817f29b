"""Has another environment compute some of a script's calls, forward and backward."""

import collections
from typing import Any, Dict, List

import torch

from . import tensors
from .calls import Call
from .describe import MOST_BYTES, describe
from .watcher import CallSite, Watcher, in_words, inside


def _tensor_from(packed: Dict[str, Any]) -> Any:
    dtype = tensors.dtype_named(packed["dtype"])
    return tensors.laid_out(tensors.unpack(packed), packed["stride"], dtype, packed["device"])


def _assemble(form: Any, results: Dict[str, Any]) -> Any:
    """Rebuild a result from what `replay.form_of` made of it."""
    if isinstance(form, str):
        return results[form]
    items = [_assemble(item, results) for item in form["items"]]
    if form["type"] == "PackedSequence":
        return torch.nn.utils.rnn.PackedSequence(*items)
    if form["fields"]:
        return collections.namedtuple("result", form["fields"])(*items)
    return items if form["type"] == "list" else tuple(items)


class _Foreign(torch.autograd.Function):  # type: ignore[misc]
    """Joins another environment's results to the graph, and lets it compute their gradients."""

    @staticmethod
    def forward(context: Any, outputs: List[Any], ask: Any, *inputs: Any) -> Any:
        context.ask = ask
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        with inside():
            return (None, None, *context.ask(gradients))


class Swapper(Watcher):
    """Has the runner compute every call of the job's `sites` elsewhere.

    With the job's `on_error`, so is any other call that raises.
    """

    def handle(self, call: Call, site: CallSite) -> Any:
        if site.name in self.job["sites"]:
            return self._elsewhere(call, site, "")
        if not self.job["on_error"]:
            return call.run()
        try:
            return call.run()
        except Exception as error:
            raised = in_words(error)
        return self._elsewhere(call, site, raised)

    def _elsewhere(self, call: Call, site: CallSite, raised: str) -> Any:
        """A call that the other side cannot compute runs, or raises, as it is."""
        try:
            described, inputs = describe(call, is_whole=True)
        except Exception:
            return call.run()
        is_sampled = any("sampled" in packed for packed in described["tensors"])
        place = self.place(call, site)
        answer = not is_sampled and self.send(swap=described, place=place, raised=raised)
        if not answer:
            return call.run()
        results = {
            label: result["value"] if "value" in result else _tensor_from(result)
            for label, result in answer["results"].items()
        }
        names = [packed["name"] for packed in described["tensors"]]
        for name, tensor in zip(names, inputs):
            if name in results:  # The call changed it, as a batch norm does its averages.
                tensor.data.copy_(results[name])

        def gradients_for(given: Any) -> List[Any]:
            packed = [tensors.pack(gradient, MOST_BYTES) for gradient in given]
            extra = [dict(one, name=f"g{n}", grad=False) for n, one in enumerate(packed)]
            whole = dict(described, tensors=described["tensors"] + extra)
            found = (self.send(swap=whole, place=None, raised=raised) or {}).get("results", {})
            grads = [found.get(f"{name}.grad", {}) for name in names]
            return [_tensor_from(grad) if "data" in grad else None for grad in grads]

        labels = answer["differentiable"]
        if labels and any(tensor.requires_grad for tensor in inputs):
            joined = _Foreign.apply([results[label] for label in labels], gradients_for, *inputs)
            results.update(zip(labels, joined))
        return call.take(_assemble(answer["form"], results))
