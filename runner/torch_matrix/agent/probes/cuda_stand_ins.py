"""What `torch.cuda` answers under `--cuda-on-cpu`: one idle GPU for each rank."""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict

NAME = "CPU (--cuda-on-cpu)"
#: Below 8.0, so that no script chooses bfloat16 or FlashAttention for its sake.
_CAPABILITY = (7, 0)

_DO_NOTHING = """_sleep empty_cache init ipc_collect reset_accumulated_memory_stats
    reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats
    set_per_process_memory_fraction set_rng_state set_rng_state_all set_stream
    synchronize""".split()  # noqa: SIM905
_ANSWER_ZERO = """max_memory_allocated max_memory_cached max_memory_reserved memory_allocated
    memory_cached memory_reserved utilization""".split()  # noqa: SIM905


class _Nothing:
    """A context that does nothing."""

    def __init__(self, *_: "Any", **__: "Any") -> None:
        pass

    def __enter__(self) -> "Any":
        return self

    def __exit__(self, *_: "Any") -> None:
        pass


class Event(_Nothing):
    """Work on the CPU is over when its call returns, so an event is a look at the clock."""

    _time = 0.0

    def record(self, stream: "Any" = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: "Any" = None) -> None:
        pass

    synchronize = wait


class Stream(_Nothing):
    cuda_stream = priority = 0

    @property
    def device(self) -> "Any":
        return sys.modules["torch"].device("cpu")

    def record_event(self, event: "Any" = None) -> "Any":
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, other: "Any" = None) -> None:
        pass

    wait_event = wait_stream = synchronize


class _Properties:
    name, (major, minor) = NAME, _CAPABILITY
    total_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    multi_processor_count = os.cpu_count()


class _Zeros(dict):  # type: ignore[type-arg]
    def __missing__(self, key: str) -> int:
        return 0


def outside_torch(plain: "Any", stand_in: "Callable[..., Any]") -> "Callable[..., Any]":
    """Return a function that is `plain` when torch calls it, and `stand_in` for anyone else."""

    def either(*arguments: "Any", **keywords: "Any") -> "Any":
        caller = sys._getframe(1).f_globals.get("__name__") or ""
        is_torch = caller.partition(".")[0] == "torch"
        return (plain if is_torch else stand_in)(*arguments, **keywords)

    sys.modules["functools"].update_wrapper(either, plain)
    return either


def install(torch: "Any") -> None:
    cuda, stream, current = torch.cuda, Stream(), [0]

    def always(answer: "Any") -> "Callable[..., Any]":
        return lambda *_, **__: answer

    def set_device(device: "Any") -> None:
        current[0] = device if isinstance(device, int) else torch.device(device).index or 0

    stand_ins: Dict[str, Callable[..., Any]] = {
        "is_available": always(True),
        "device_count": lambda: int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        "set_device": set_device,
        "current_device": lambda: current[0],
        "get_device_name": always(NAME),
        "get_device_capability": always(_CAPABILITY),
        "get_device_properties": always(_Properties()),
        "is_bf16_supported": always(True),
        "is_current_stream_capturing": always(False),
        "mem_get_info": always((_Properties.total_memory,) * 2),
        "memory_stats": always(_Zeros()),
        "memory_summary": always(""),
        "get_rng_state": lambda *_, **__: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "initial_seed": torch.initial_seed,
        "current_stream": always(stream),
        "default_stream": always(stream),
        "stream": _Nothing,
    }
    stand_ins.update(dict.fromkeys(_DO_NOTHING, always(None)))
    stand_ins.update(dict.fromkeys(_ANSWER_ZERO, always(0)))
    for module in (cuda, getattr(cuda, "memory", None), cuda.random):
        for name, stand_in in stand_ins.items():
            if hasattr(module, name):
                setattr(module, name, outside_torch(getattr(module, name), stand_in))
    for name in ("range_push", "range_pop", "mark"):
        setattr(cuda.nvtx, name, always(0))

    # The classes stay, since torch derives others from them.
    cuda.Event.__new__ = lambda *_, **__: Event()
    cuda.Stream.__new__ = lambda *_, **__: Stream()
    cuda.device.__init__ = cuda.device.__exit__ = cuda.device.__enter__ = always(None)
