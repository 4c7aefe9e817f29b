"""Sends what a script asks of CUDA to the CPU, for `--cuda-on-cpu`.

The script and its libraries are told that there is a GPU, and every device that they name becomes
the CPU. torch itself is told the truth, and so takes its own ways for a machine without a GPU:
DataParallel calls its module, a DataLoader pins nothing, and amp is switched off.
"""

import sys

from . import cuda_stand_ins, imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Tuple

    Change = Callable[[List[Any], Dict[str, Any]], None]

#: The functions of torch, and the methods of a tensor, that take `device=`.
_FACTORIES = """arange as_tensor asarray bartlett_window blackman_window empty empty_like
    empty_permuted empty_strided eye from_file full full_like hamming_window hann_window
    kaiser_window linspace logspace normal ones ones_like rand rand_like randint randint_like randn
    randn_like randperm range scalar_tensor sparse_bsc_tensor sparse_bsr_tensor
    sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor tensor
    tril_indices triu_indices zeros zeros_like""".split()  # noqa: SIM905
_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros".split()  # noqa: SIM905
_TYPES = """BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor
    IntTensor LongTensor ShortTensor""".split()  # noqa: SIM905


def watch(torch: "Any") -> None:
    _redirect_new_tensors(torch)
    _redirect_moves(torch)
    _redirect_checkpoints(torch)
    _redirect_parallel_work(torch)
    _switch_off_options(torch)
    cuda_stand_ins.install(torch)


def on_cpu(device: "Any") -> "Any":
    """Return the CPU for a CUDA device, however that is written, and anything else as it is."""
    torch: Any = sys.modules["torch"]
    is_cuda = (
        type(device) is int
        or (isinstance(device, str) and device.partition(":")[0] == "cuda")
        or (isinstance(device, torch.device) and device.type == "cuda")
    )
    return torch.device("cpu") if is_cuda else device


def _change_arguments(owner: "Any", name: str, change: "Change") -> "Any":
    """Have `change` edit the arguments of each call, if this torch has such a function."""
    plain = getattr(owner, name, None)
    if plain is None:
        return None

    def redirected(*arguments: "Any", **keywords: "Any") -> "Any":
        listed = list(arguments)
        change(listed, keywords)
        return plain(*listed, **keywords)

    setattr(owner, name, sys.modules["functools"].update_wrapper(redirected, plain))
    if isinstance(owner, type(sys)):  # Where pickle looks for it.
        redirected.__module__, redirected.__qualname__ = owner.__name__, name
    return redirected


def _argument(position: int, name: str, replacement: "Callable[[Any], Any]") -> "Change":
    """Return the change that replaces one argument, given by position or by name."""

    def change(arguments: "List[Any]", keywords: "Dict[str, Any]") -> None:
        if name in keywords:
            keywords[name] = replacement(keywords[name])
        elif position < len(arguments):
            arguments[position] = replacement(arguments[position])

    return change


def _device_keywords(arguments: "List[Any]", keywords: "Dict[str, Any]") -> None:
    if "device" in keywords:
        keywords["device"] = on_cpu(keywords["device"])
    if "pin_memory" in keywords:
        keywords["pin_memory"] = False


def _cpu_type(kind: "Any") -> "Any":
    if isinstance(kind, str):
        return kind.replace("torch.cuda.", "torch.")
    return getattr(kind, "plain_class", kind)


def _redirect_new_tensors(torch: "Any") -> None:
    if hasattr(torch, "set_default_device"):
        from torch.utils import _device

        _device._device_constructors()  # It remembers the functions, and must know the plain ones.
        _change_arguments(_device.DeviceContext, "__init__", _argument(1, "device", on_cpu))
        _change_arguments(torch, "set_default_device", _argument(0, "device", on_cpu))
    builtins = sys.modules.get("torch.jit._builtins", torch.jit)
    script_names = builtins._get_builtin_table()
    for name in _FACTORIES:
        script_name = script_names.get(id(getattr(torch, name, None)))
        redirected = _change_arguments(torch, name, _device_keywords)
        if script_name:  # TorchScript knows its operators by identity.
            script_names[id(redirected)] = script_name
    for name in _METHODS:
        _change_arguments(torch.Tensor, name, _device_keywords)
    _change_arguments(torch, "as_tensor", _argument(2, "device", on_cpu))
    script_names[id(torch.as_tensor)] = "aten::as_tensor"
    for name in ("fftfreq", "rfftfreq"):
        _change_arguments(sys.modules.get("torch.fft"), name, _device_keywords)
    for name in _TYPES:
        if hasattr(torch, name):
            kind = _redirected_class(getattr(torch, name), f"torch.cuda.{name}", _device_keywords)
            setattr(torch.cuda, name, kind)
        if hasattr(torch.sparse, name):
            setattr(torch.cuda.sparse, name, getattr(torch.sparse, name))
    _change_arguments(torch, "set_default_tensor_type", _argument(0, "t", _cpu_type))
    generator = _argument(0, "device", on_cpu)
    torch.Generator = _redirected_class(torch.Generator, "torch.Generator", generator)


def _redirected_class(plain: "Any", name: str, change: "Change") -> type:
    """Return a stand-in for a class that is written in C. What it makes is of the plain class."""

    class StandsForPlain(type):
        def __call__(cls, *arguments: "Any", **keywords: "Any") -> "Any":
            listed = list(arguments)
            change(listed, keywords)
            return plain(*listed, **keywords)

        def __instancecheck__(cls, thing: "Any") -> bool:
            return isinstance(thing, plain)

        def __getattr__(cls, attribute: str) -> "Any":
            return getattr(plain, attribute)

    module, _, name = name.rpartition(".")
    return StandsForPlain(name, (), {"__module__": module, "plain_class": plain})


def _redirect_moves(torch: "Any") -> None:
    def cuda(self: "Any", *_: "Any", **keywords: "Any") -> "Any":
        layout = keywords.get("memory_format")
        return self.to(memory_format=layout) if layout else self

    def unchanged(self: "Any", *_: "Any", **__: "Any") -> "Any":
        return self

    torch.Tensor.cuda, torch.Tensor.pin_memory = cuda, unchanged
    imports.after_import(  # Under torch.compile, this class has a `cuda` of its own.
        "torch._subclasses.functional_tensor", lambda m: setattr(m.FunctionalTensor, "cuda", cuda)
    )
    torch.Tensor.record_stream = lambda self, stream: None
    for name in ("_StorageBase", "TypedStorage", "_TypedStorage"):
        if hasattr(torch.storage, name):
            kind = getattr(torch.storage, name)
            kind.cuda = kind.pin_memory = unchanged
    _change_arguments(torch.Tensor, "to", _argument(1, "device", on_cpu))
    _change_arguments(torch.nn.Module, "to", _argument(1, "device", on_cpu))
    _change_arguments(torch.nn.utils.rnn.PackedSequence, "to", _argument(1, "device", on_cpu))
    _change_arguments(torch.Tensor, "type", _argument(1, "dtype", _cpu_type))


def _redirect_checkpoints(torch: "Any") -> None:
    def restore(storage: "Any", location: str) -> "Any":
        return storage if location.startswith("cuda") else None

    torch.serialization.register_package(-1, lambda storage: None, restore)

    def load_on_cpu(arguments: "List[Any]", keywords: "Dict[str, Any]") -> None:
        if len(arguments) < 2:
            keywords.setdefault("map_location", None)
        _argument(1, "map_location", lambda place: on_cpu(place or 0))(arguments, keywords)

    _change_arguments(torch.jit, "load", load_on_cpu)


def _redirect_parallel_work(torch: "Any") -> None:
    def data_parallel(module: "Any", inputs: "Any", *_: "Any", **keywords: "Any") -> "Any":
        inputs = inputs if isinstance(inputs, tuple) else (inputs,)
        return module(*inputs, **(keywords.get("module_kwargs") or {}))

    def gloo(backend: "Any") -> "Any":
        return "gloo" if "nccl" in str(backend).lower() else backend

    def nothing(value: "Any") -> None:
        return None

    nn, distributed = torch.nn, torch.distributed
    nn.parallel.data_parallel = data_parallel
    distributed.is_nccl_available = cuda_stand_ins.outside_torch(
        getattr(distributed, "is_nccl_available", bool), lambda: True
    )
    changes: List[Tuple[Any, str, Change]] = [
        (distributed, "init_process_group", _argument(0, "backend", gloo)),
        (distributed, "init_process_group", _argument(8, "device_id", nothing)),
        (distributed, "new_group", _argument(2, "backend", gloo)),
        (distributed, "barrier", _argument(2, "device_ids", nothing)),
        (nn.parallel.DistributedDataParallel, "__init__", _argument(2, "device_ids", nothing)),
        (nn.parallel.DistributedDataParallel, "__init__", _argument(3, "output_device", nothing)),
    ]
    for owner, name, change in changes:
        _change_arguments(owner, name, change)
    imports.after_import("torch.distributed.device_mesh", _redirect_meshes)
    # SyncBatchNorm has no code for the CPU, so each rank keeps its own statistics.
    nn.SyncBatchNorm.forward = nn.modules.batchnorm._BatchNorm.forward
    nn.parallel.DistributedDataParallel._passing_sync_batchnorm_handle = lambda self, module: None


def _switch_off_options(torch: "Any") -> None:
    def plain_optimizer(arguments: "List[Any]", keywords: "Dict[str, Any]") -> None:
        keywords.update({name: False for name in ("fused", "capturable") if keywords.get(name)})

    for name in ("Adagrad", "Adam", "AdamW", "SGD"):
        _change_arguments(getattr(torch.optim, name), "__init__", plain_optimizer)
    _change_arguments(torch.random, "fork_rng", _argument(0, "devices", lambda _: []))
    profile = torch.autograd.profiler.profile
    _change_arguments(profile, "__init__", _argument(2, "use_cuda", lambda _: False))


def _redirect_meshes(module: "Any") -> None:
    def cpu(kind: str) -> str:
        return str(on_cpu(kind))

    _change_arguments(module, "init_device_mesh", _argument(0, "device_type", cpu))
    _change_arguments(module.DeviceMesh, "__init__", _argument(1, "device_type", cpu))
