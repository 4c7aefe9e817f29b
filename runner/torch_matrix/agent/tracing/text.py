"""Source that both the replay and a reproducer are made of. The runner imports this too."""

import re
from typing import List, Sequence

#: How each switch is read, and how it is set if not by assignment.
SWITCHES = {
    "torch.get_default_dtype()": "torch.set_default_dtype({})",
    "torch.are_deterministic_algorithms_enabled()": "torch.use_deterministic_algorithms({})",
    "torch.backends.cudnn.enabled": "",
    "torch.backends.cudnn.benchmark": "",
    "torch.backends.cudnn.deterministic": "",
    "torch.backends.cudnn.allow_tf32": "",
    "torch.backends.cuda.matmul.allow_tf32": "",
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction": "",
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction": "",
    "torch.backends.cuda.cudnn_sdp_enabled()": "torch.backends.cuda.enable_cudnn_sdp({})",
    "torch.backends.cuda.flash_sdp_enabled()": "torch.backends.cuda.enable_flash_sdp({})",
    "torch.backends.cuda.mem_efficient_sdp_enabled()": (
        "torch.backends.cuda.enable_mem_efficient_sdp({})"
    ),
    "torch.backends.cuda.math_sdp_enabled()": "torch.backends.cuda.enable_math_sdp({})",
    "torch.backends.mha.get_fastpath_enabled()": "torch.backends.mha.set_fastpath_enabled({})",
    "torch.backends.mkldnn.enabled": "",
}
#: What a workaround may append to each input of a call.
CONVERSIONS = {
    "contiguous": ".contiguous()",
    "standard": ".clone(memory_format=torch.contiguous_format)",
    "channels_last": ".contiguous(memory_format=torch.channels_last)",
    "clone": ".clone()",
    "detach": ".detach()",
    "fetch": ".detach().cpu()",
    "float": ".float()",
    "double": ".double()",
    "cpu": ".cpu()",
}
#: After these, the result gets this property of the first input back. They run outside autocast.
RESTORED = {"float": "dtype", "double": "dtype", "cpu": "device"}


def switch_line(name: str, value: str) -> str:
    return SWITCHES[name].format(value) if SWITCHES[name] else f"{name} = {value}"


def within_modes(body: Sequence[str], grad: bool, autocast: Sequence[str]) -> List[str]:
    """Return the lines of a call under the `with` statement that it needs, if any."""
    modes = [] if grad else ["torch.no_grad()"]
    if list(autocast) == ["cuda", "torch.float16"]:
        modes.append("torch.cuda.amp.autocast()")  # The only spelling before 1.10.
    elif autocast:
        modes.append(f'torch.autocast("{autocast[0]}", dtype={autocast[1]})')
    if not modes:
        return list(body)
    return [f"with {', '.join(modes)}:", *(f"    {line}" for line in body)]


def backward_line(outputs: Sequence[str], gradients: str) -> str:
    """Return the line that runs backward. `gradients` is `ones`, `wave` or `real`."""
    seeds = []
    for number, out in enumerate(outputs):
        if gradients == "real":
            seeds.append(f"g{number}.to({out})")
        elif gradients == "ones":
            seeds.append(f"torch.ones_like({out})")
        else:
            seeds.append(f"torch.arange({out}.numel()).double().cos().view({out}.shape).to({out})")
    if len(outputs) == 1:
        return f"{outputs[0]}.backward({seeds[0]})"
    return f"torch.autograd.backward([{', '.join(outputs)}], [{', '.join(seeds)}])"


def with_keyword(line: str, keyword: str) -> str:
    """Add `name=value` to the call that ends a line."""
    return f"{line[:-1]}{'' if line.endswith('()') else ', '}{keyword})"


def renamed(line: str, method: str) -> str:
    """Call another method of the first input, in place of a method or of `/`."""
    if " / " in line:
        return re.sub(r"x0 / (.*)", rf"x0.{method}(\1)", line)
    return re.sub(r"x0\.\w+\(", f"x0.{method}(", line, count=1)


def strides_for(shape: Sequence[int], old_shape: Sequence[int], old: Sequence[int]) -> List[int]:
    """Return strides for a part of a tensor that keep its order, its repeats and its gaps."""
    if list(shape) == list(old_shape):
        return list(old)
    strides, step, old_step = [0] * len(shape), 1, 1
    for dim in sorted(range(len(shape)), key=lambda dim: (old[dim], old_shape[dim] > 1, -dim)):
        if old[dim]:
            if old[dim] > old_step and old_shape[dim] > 1:
                step *= 2
            strides[dim] = step
            step *= max(shape[dim], 1)
            if old_shape[dim] > 1:
                old_step = old[dim] * old_shape[dim]
    return strides


def standard_strides(shape: Sequence[int]) -> List[int]:
    """Return the strides of a new tensor. Kernels choose their way by those of size 1 too."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= max(size, 1)
    return strides[::-1]


def is_converted(how: str, dtype: str, dimensions: int) -> bool:
    """Return whether one of the `CONVERSIONS` is meant for such a tensor."""
    if RESTORED.get(how) == "dtype":
        return "float" in dtype
    return how != "channels_last" or dimensions == 4
