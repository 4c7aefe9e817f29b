"""Writes a script that runs one call eagerly and compiled, and has PyTorch bisect its compiler."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from textwrap import indent

from torch_matrix.agent.tracing import text
from torch_matrix.search.trace.compiled_setting import CapturedCall, CapturedInput
from torch_matrix.search.trace.reproducer import DATA, SCRIPT, Reproducer
from torch_matrix.search.trace.side import TracedSide

#: Each try compiles.
_MOST_TRIES = 5
_EAGER_WORKS, _DIFFERS = "Eager code works.", "Compiled code differs"
_SCRIPT = """\
{opening}


def results_of(prepare):
    torch.manual_seed(0)
{body}
    results = [x for x in tree_flatten([out, inputs])[0] if torch.is_tensor(x)]
    sums = [(x * torch.rand(x.shape).to(x)).sum() for x in results if x.grad_fn]
    if sums and leaves:
        sum(sums).backward()
        results.append(torch.cat([(0 * x if x.grad is None else x.grad).flatten() for x in leaves]))
    return [x.detach() for x in results]


def compare_with_eager():
    eager = results_of(lambda f: f)
    print("{eager_works}", flush=True)
    compiled = results_of(lambda f: torch.compile({compiled}))
    for got, wanted in zip(compiled, eager):
{comparison}


"""
_COMPARISON = """\
        scale = wanted.double().nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
        close = dict(rtol=0, atol={tolerance:.1g} * scale + 1e-6, equal_nan=True)
        torch.testing.assert_close(got, wanted, **close, msg="{differs}: {{}}".format)"""
#: For a call that draws random numbers, which may differ.
_FINITE = '        assert got.isfinite().all() or not wanted.isfinite().all(), "{differs}"'
#: The bisector keeps its state in Inductor's cache, where it would steer the user's other runs.
_BISECT = """\
import json, tempfile
from torch._inductor.compiler_bisector import CompilerBisector

def works():
    torch._dynamo.reset()
    try:
        compare_with_eager()
    except Exception:
        return False
    return True

with tempfile.TemporaryDirectory() as folder:
    CompilerBisector.get_dir = classmethod(lambda _: folder + "/bisect")
    found = CompilerBisector.do_bisect(works)
detail = str(found.debug_info or "")[:100]
print("\\nbisected:", json.dumps([found.backend, found.subsystem, detail]))
"""
_LAST_LINE = "compare_with_eager()\n"


def _input_line(tensor: CapturedInput, has_values: bool) -> str:
    if has_values:
        made = f'torch.tensor(data["{tensor.name}"], dtype={tensor.dtype}).view({tensor.shape})'
    elif tensor.span:
        made = f"torch.randint({tensor.span[0]}, {tensor.span[1] + 1}, {tensor.shape})"
    else:
        made = f"torch.randn({tensor.shape})"
    if tensor.stride != text.standard_strides(tensor.shape) and 0 not in tensor.stride:
        made = f"torch.empty_strided({tensor.shape}, {tensor.stride}, dtype={tensor.dtype}).copy_({made})"  # noqa: E501
    if (tensor.device, tensor.dtype) != ("cpu", "torch.float32"):
        made += f'.to("{tensor.device}", {tensor.dtype})'
    return f"{tensor.name} = {made}{'.requires_grad_()' if tensor.grad else ''}"


def write_script(call: CapturedCall, has_values: bool, tolerance: float | None) -> Reproducer:
    """With no `tolerance`, the results only have to be finite."""
    imports = [*call.imports, "from torch.utils._pytree import tree_flatten"]
    definitions = list(call.definitions)
    names = f"[{', '.join(tensor.name for tensor in call.inputs)}]"
    body = [f"callee = {call.made}", *(_input_line(tensor, has_values) for tensor in call.inputs)]
    if has_values:
        imports = ["import json", "import pathlib", *imports]
        definitions += [
            f'data = json.loads(pathlib.Path(__file__).with_name("{DATA}").read_text())'
        ]
    if has_values and call.is_module:
        body += ["callee.load_state_dict({n: torch.tensor(data[n]) for n in callee.state_dict()})"]
    held = f"[*{names}, *callee.parameters()]" if call.is_module else names
    body += [f"leaves = [x for x in {held} if x.requires_grad]"]
    body += [f"{names} = inputs = [x.clone() if x.requires_grad else x for x in {names}]"]
    body += text.within_modes(
        [f"out = prepare(callee)({call.arguments})"], call.grad, call.autocast
    )
    comparison = _FINITE if tolerance is None else _COMPARISON
    script = _SCRIPT.format(
        opening="\n\n\n".join(["\n".join(dict.fromkeys(imports)), *definitions]),
        body=indent("\n".join(body), "    "),
        eager_works=_EAGER_WORKS,
        compiled=", ".join(filter(None, ["f", call.options])),
        comparison=comparison.format(tolerance=tolerance, differs=_DIFFERS),
    )
    data = [(DATA, json.dumps(call.values, separators=(",", ":")) + "\n")] if has_values else []
    return Reproducer([(SCRIPT, script + _LAST_LINE), *data], holds_user_values=has_values)


def reproduce(
    side: TracedSide, calls: Iterable[tuple[CapturedCall, float | None]], ending: str
) -> tuple[Reproducer, CapturedCall] | None:
    """Return the first script that works eagerly and not compiled, with the call that it makes.

    Each call comes with its tolerance. `ending` is the error of the user's script, if it has one.
    """
    tries = [
        (call, write_script(call, has_values, tolerance))
        for call, tolerance in calls
        for has_values in ((False, True) if call.values else (False,))
    ]
    # The smallest part's calls come first, each with made-up values before any with the user's.
    tries.sort(key=lambda one: one[1].holds_user_values)
    for call, made in tries[:_MOST_TRIES]:
        made = replace(made, files=[(SCRIPT, side.hide(made.script)), *made.files[1:]])
        done = side.run_files(made.files)
        if done is None or done.timed_out or not done.code or _EAGER_WORKS not in done.log:
            continue
        trace = done.seen.errors[-1].text if done.seen.errors else ""
        error = "\n".join(line for line in trace.splitlines()[1:] if not line.startswith("  "))
        kind = error.partition(":")[0].rpartition(".")[2]
        is_same_error = kind in ending if kind else done.code < 0 and "SIG" in ending
        if _DIFFERS in error or is_same_error:
            return replace(made, error=side.hide(error) or ending, fails=side.name), call
    return None


def passes_in(side: TracedSide, reproducer: Reproducer) -> bool:
    done = side.run_files(reproducer.files)
    return done is not None and done.code == 0 and not done.timed_out


def find_pass(side: TracedSide, reproducer: Reproducer, stage: str) -> str:
    """Return the pass that PyTorch's bisector blames within the stage, or "" if it cannot tell."""
    script = reproducer.script.removesuffix(_LAST_LINE) + _BISECT
    done = side.run_files([(SCRIPT, script), *reproducer.files[1:]])
    printed = re.search(r"^bisected: (.*)", done.log, re.MULTILINE) if done else None
    if printed is None:
        return ""
    backend, subsystem, detail = json.loads(printed[1])
    return pass_named(backend, subsystem, detail, stage)


def pass_named(backend: str, subsystem: str | None, detail: str, stage: str) -> str:
    is_in_stage = backend.startswith({"Inductor": "inductor", "AOTAutograd": "aot_eager"}[stage])
    if not is_in_stage or not subsystem:
        return ""
    return f"{subsystem} ({detail})" if detail else subsystem
