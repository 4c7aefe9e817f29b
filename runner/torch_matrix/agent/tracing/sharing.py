"""Gives the runner a training's first weights, batches and random draws, or takes another's.

The job's `share` has a `role`, `give` or `take`, and the `kinds` that are shared:

    weights   each module's tensors as it is first called, and what `torch.nn.init` draws
    order     the indices of each batch
    batches   the tensors that a DataLoader yields
    draws     all other random tensors, and dropout's masks

A tensor is known by what it is, by its size, and by how many such came before it. So one that only
one release makes, as a sampler's seed, shifts nothing. These wrappers lie beneath the watcher's,
and see torch's own calls too.
"""

import collections
import functools
import os
import sys
import weakref
from typing import Any, Callable, Dict, Iterator, Tuple

import torch

from . import tensors
from .describe import MOST_BYTES
from .patches import patch
from .watcher import AGENT, TORCH, Watcher, inside

_FUNCTIONS = (
    "rand", "rand_like", "randn", "randn_like", "randint", "randint_like", "randperm", "normal",
    "bernoulli", "multinomial", "poisson", "binomial", "_standard_gamma", "_sample_dirichlet",
)  # fmt: skip
_METHODS = (
    "uniform_", "normal_", "random_", "bernoulli_", "exponential_", "geometric_", "cauchy_",
    "log_normal_", "bernoulli", "multinomial",
)  # fmt: skip
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d")
#: Until 1.13, a DataLoader's iterator has Python 2's name too.
_NEXTS = ("__next__", "next")
#: What these parts of torch draw is shared as `weights` or as `order` afterwards.
_SHARED_LATER = ("reset_parameters", "sampler.py", "dataloader.py", "distributed.py")


def install(watcher: Watcher) -> None:
    sharing, functional = _Sharing(watcher), torch.nn.functional
    wrappers = [
        (torch, _FUNCTIONS, sharing.drawing),
        (torch.Tensor, _METHODS, sharing.drawing),
        (functional, _DROPOUTS, sharing.dropping),
        (functional, ["scaled_dot_product_attention"], _attending),
        (torch.nn.Module, ["__call__"], sharing.calling),
        (torch.utils.data.BatchSampler, ["__iter__"], sharing.sampling),
        (torch.utils.data.dataloader._BaseDataLoaderIter, _NEXTS, sharing.loading),
    ]
    for owner, names, wrap in wrappers:
        for name in names:
            if hasattr(owner, name):
                plain = getattr(owner, name)
                patch(owner, name, functools.wraps(plain)(wrap(plain)))


class _Sharing:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._role, self._kinds = watcher.job["share"]["role"], watcher.job["share"]["kinds"]
        self._counts: Dict[str, int] = collections.Counter()
        self._called: Any = weakref.WeakSet()
        self._weights: Dict[int, Any] = {}

    def _share(self, kind: str, name: str, tensor: Any) -> None:
        """Send a tensor's values, or overwrite them with those that were sent in their place."""
        is_in_worker = torch.utils.data.get_worker_info() is not None
        if kind not in self._kinds or is_in_worker or not tensors.is_plain(tensor):
            return
        with inside():
            key = f"{kind} {name} {tensor.numel()}"
            self._counts[key] += 1
            key += f" {self._counts[key]}"
            if self._role == "give":
                self._watcher.send(key=key, given=tensors.pack(tensor.contiguous(), MOST_BYTES))
                return
            packed = self._watcher.send(key=key)
            if not packed:
                return
            given = tensors.unpack(packed).reshape(tensor.shape).to(tensor.device, tensor.dtype)
            if tensors.to_bytes(given) != tensors.to_bytes(tensor.detach()):
                if not _is_close(given, tensor):
                    self._watcher.tell_once("replaced", kind)
                tensor.data.copy_(given)

    def _share_draw(self, name: str, tensor: Any) -> None:
        kind, line = _origin_of_draw()
        if self._watcher.job.get("lines_move"):  # The other run has the files without edits.
            line = line.partition(":")[0]
        self._share(kind, f"{name} {line}", tensor)

    def drawing(self, plain: Any) -> Callable[..., Any]:
        def draw(*args: Any, **kwargs: Any) -> Any:
            result = plain(*args, **kwargs)
            self._share_draw(plain.__name__, result)
            return result

        return draw

    def dropping(self, plain: Any) -> Callable[..., Any]:
        def dropout(
            input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
        ) -> Any:
            if not training or not 0 < p < 1 or not tensors.is_plain(input):
                return plain(input, p, training, inplace)
            with inside():
                is_kept = plain(torch.ones_like(input), p, True) != 0
                self._share_draw("dropout", is_kept)
                factors = is_kept.to(input.dtype) / (1 - p)
                return input.mul_(factors) if inplace else input * factors

        return dropout

    def calling(self, plain: Any) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            module = args[0]
            if module not in self._called:
                self._share_weights(module)
            if isinstance(module, torch.nn.RNNBase) and module.dropout and module.training:
                with inside():  # Its dropout is out of reach, and draws alike from one seed.
                    torch.manual_seed(torch.randint(1 << 30, ()).item())
            return plain(*args, **kwargs)

        return call

    def _share_weights(self, module: Any) -> None:
        self._called.update(module.modules())
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            if id(tensor) not in self._weights:
                self._weights[id(tensor)] = tensor
                self._share("weights", f"{type(module).__name__}.{name}", tensor)

    def sampling(self, plain: Any) -> Callable[..., Any]:
        def batches(sampler: Any) -> Iterator[Any]:
            for batch in plain(sampler):
                if all(type(index) is int for index in batch):
                    with inside():
                        indices = torch.tensor(batch, device="cpu")
                        self._share("order", type(sampler.sampler).__name__, indices)
                        batch[:] = indices.tolist()
                yield batch

        return batches

    def loading(self, plain: Any) -> Callable[..., Any]:
        def next_batch(loader: Any) -> Any:
            batch = plain(loader)
            for number, tensor in enumerate(tensors.tensors_in(batch)):
                self._share("batches", str(number), tensor)
            return batch

        return next_batch


def _attending(plain: Any) -> Callable[..., Any]:
    """Take attention's dropout out of its kernel, to where its mask can be shared."""

    def attend(
        query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
        *args: Any, **kwargs: Any,
    ) -> Any:  # fmt: skip
        if not dropout_p:
            return plain(query, key, value, attn_mask, 0.0, *args, **kwargs)
        with inside():
            length = value.shape[-2]
            # With the identity for its values, attention returns its weights.
            identity = torch.eye(length).to(value).expand(*value.shape[:-1], length)
            weights = plain(query, key, identity, attn_mask, 0.0, *args, **kwargs)
            if kwargs.get("enable_gqa"):
                value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
            return torch.nn.functional.dropout(weights, dropout_p) @ value

    return attend


def _origin_of_draw() -> Tuple[str, str]:
    """Return the kind of the running draw, or "", and the nearest line outside torch."""
    kind, frame = "draws", sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((AGENT, TORCH)):
        code = frame.f_code
        if code.co_name.endswith(_SHARED_LATER) or code.co_filename.endswith(_SHARED_LATER):
            return "", ""
        if code.co_filename.endswith("nn/init.py"):
            kind = "weights"
        frame = frame.f_back
    file = frame.f_code.co_filename
    # The two sides may have other releases of a library, in which the line has moved.
    return kind, os.path.basename(file) + ("" if "-packages/" in file else f":{frame.f_lineno}")


def _is_close(a: Any, b: Any) -> bool:
    if not tensors.has_fractions(a):
        return False
    a, b = tensors.real(a), tensors.real(b)
    return bool((a - b).abs().max() <= 1e-5 * a.abs().max())
