"""Puts the best try of a search into words."""

from collections.abc import Iterator

from torch_matrix.analysis.wording import some
from torch_matrix.diagnosis.modules import packages_for, why_not_on_index
from torch_matrix.model.result import HINT
from torch_matrix.project.imports import Need
from torch_matrix.report.logs import log_path
from torch_matrix.search.init.repository import Repository
from torch_matrix.search.init.result import InitResult, MissingModule, Outcome
from torch_matrix.search.init.search import Search, Try
from torch_matrix.util.text import counted


def answer_of(search: Search, best: Try, seconds: float) -> InitResult:
    """Return the result, without the files."""
    choice, result, repository = best.resolved.choice, best.result, search.start.repository
    outcome: Outcome = "works" if best.works else "needs_data" if best.is_answer else "not_found"
    failure = None if best.works else best.failure
    return InitResult(
        outcome,
        files=[],
        verdict=_verdict(search, best),
        torch=choice.torch,
        python=choice.python,
        backend=search.bench.backend,
        gpu=result.gpu,
        pins=list(best.resolved.pins.values()),
        steps=best.steps,
        cuda_on_cpu=result.cuda_on_cpu,
        repairs=list(choice.repairs),
        error="\n".join(failure.error.splitlines()[:4]) if failure else "",
        location=failure.location if failure else "",
        log=str(log_path(result) or ""),
        missing_path=best.missing_data.path if best.missing_data else "",
        missing_modules=list(_missing_modules(best, repository)) if outcome == "not_found" else [],
        notes=list(_notes(best, repository)),
        tries=len(search.tries),
        seconds=round(seconds, 1),
    )


def _verdict(search: Search, best: Try) -> str:
    choice, result = best.resolved.choice, best.result
    where = f"torch {choice.torch} on Python {choice.python}"
    if best.works and result.status == "timeout":
        return f"It trains with {where}: it took {counted(best.steps, 'step')} before its timeout."
    if best.works:
        how = result.message.partition("\n")[0]
        return f"It works with {where}" + (f": {how}." if how else ".")
    if missing := best.missing_data:
        wants = {
            "path": f"{missing.path} is missing" if missing.path else "it stops for a missing file",
            "empty": "its data set is empty",
            "download": "it stops at a download that fails",
        }[missing.kind]
        after = f" after {counted(best.steps, 'step')}," if best.steps else ""
        return f"The environment works so far, with {where}. Then{after} {wants}:"
    tries = f"{len(search.tries)} {'try' if len(search.tries) == 1 else 'tries'}"
    why = "the budget is spent" if search.is_out_of_budget else "no repair is left"
    steps = f", after {counted(best.steps, 'step')}" if best.steps else ""
    return f"No environment was found in {tries}, and {why}. The best, {where}, ends{steps} with:"


def _missing_modules(best: Try, repository: Repository) -> Iterator[MissingModule]:
    """Yield the module that stopped the command, and the others that are known to be lacking."""
    failure, left_out = best.failure, dict(best.resolved.choice.left_out)
    seen = [name.partition(".")[0] for name in failure.missing_modules] if failure else []
    for name in failure.missing_modules if failure else ():
        if failure and "." in name and repository.has_module(name.partition(".")[0]):
            reason = "it would be the project's own; its README may say how to fetch or build it"
            yield MissingModule(name, failure.location, reason)
    later = [one.module for one in repository.imports(Need.ALWAYS)]
    for module in dict.fromkeys([*seen, *later]):
        names = [*packages_for(module), module.lower().replace("_", "-")]
        if set(names) & best.resolved.pins.keys() or repository.has_module(module):
            continue
        reason = next((left_out[name] for name in names if name in left_out), "")
        if folder := repository.empty_submodule(module):
            reason = f"the submodule {folder} is empty: run `git submodule update --init`"
        reason = reason or why_not_on_index(module)
        if not reason and module in seen:
            reason = "its package is not known, and no name is guessed: give it with --with"
        if reason:
            place = repository.place_of(module) or (failure.location if failure else "")
            yield MissingModule(module, place, reason)


def _notes(best: Try, repository: Repository) -> Iterator[str]:
    if not best.works:
        yield from best.result.message.split(f"\n{HINT}")[1:]
    if best.result.cuda_on_cpu and best.is_answer:
        yield "Its CUDA calls went to the CPU, so this says nothing about a GPU."
    if best.result.status == "timeout" and not best.works:
        yield "It had no error by then. If it is only slow, give a longer --timeout."
    if not best.missing_data:
        return
    if best.missing_data.kind == "download" and best.result.backend != "local":
        yield "A container has no network unless matrix.yaml says `network: true`."
    untried = {
        one.module: f"{one.module} ({repository.place_of(one.module)})"
        for one in [*repository.imports(Need.ALWAYS), *repository.imports(Need.MAYBE)]
        if not best.resolved.pins.keys()
        & {*packages_for(one.name), one.module.lower().replace("_", "-")}
    }
    if untried:
        yield f"Code that it has not reached also imports {some(list(untried.values()), 6)}."
    yield "Once the data is there, the same `matrix init` searches further."
