"""The rules for a package that does not fit torch, or another package."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torch_matrix.catalog.companions import (
    fits_of,
    is_mismatch,
    release_before,
    release_for,
    torch_for,
    torch_wanted,
)
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.hypotheses import Experiment, Hypothesis, Support, Versions
from torch_matrix.diagnosis.known_packages import KnownPackage, known_packages
from torch_matrix.diagnosis.tracebacks import (
    Frame,
    MissingName,
    extension_behind,
    failing_import,
    frames_above,
    frames_in_import,
    missing_names,
)
from torch_matrix.util.versions import minor, numbers, release

_ALIGN = "Update {1}. If that does not help, update {0}, or go back to an older {1}."
_UPDATE_PROVIDER = "Update {1}, or go back to an older release of {0}."
_UPDATE_USER = "Update {0}, or go back to an older {1}."
_WRONG_ARGUMENTS = re.compile(r"typeerror: .*(?:unexpected keyword|positional) argument")
_WHILE_LOADING = re.compile(r"(?:import|notfound|os|attribute|name|runtime)error")
_OF_AN_INTERFACE = re.compile(r"\b(?:type|attribute|name|value|assertion|runtime)error")
_CRASH = r"segmentation fault|core dumped|std::bad_alloc|sigsegv"


def missing_name(e: Evidence) -> Iterator[Hypothesis]:
    """Blame the releases where code uses a name that an installed package lacks."""
    found = [(missing, frames_above(e.paste, missing.line)) for missing in missing_names(e.paste)]
    # A title repeats the error without its traceback.
    for missing, frames in sorted(found, key=lambda pair: not pair[1]):
        # A module's __getattr__ raises the error on behalf of its caller.
        callers = [frame for frame in frames if "__getattr__" not in frame.place]
        if hypothesis := _for_missing_name(missing, callers, e):
            stands = e.ended_the_run(missing.line)
            yield hypothesis if stands else replace(hypothesis, level=Support.POSSIBLE)


def _for_missing_name(missing: MissingName, frames: list[Frame], e: Evidence) -> Hypothesis | None:
    provider, package = missing.package, known_packages().get(missing.package)
    # A lazy importer passes on the error of a module that it does not name.
    user = frames[0].package if frames and "_get_module" not in frames[0].place else ""
    is_import = "has no attribute" not in missing.line.lower
    lines = (missing.line, *e.facts.lines(user, provider))
    if user == provider and is_import and package and "<module>" in frames[0].place:
        summary = f"{user} lacks a part of itself, as if the files of two releases were mixed."
        remedy = f"Restart Python. If it persists, remove {user}'s folder and install it again."
        return Hypothesis("package_mismatch", Support.PLAUSIBLE, summary, lines, remedy)
    if user == provider or not (package or (user and "-packages" in missing.line.lower)):
        return None

    fault, cures, history, advice = _history(package or KnownPackage(provider), missing, e)
    remedy = advice.format(user or "the code that uses it", provider)
    if package and (user == "torch" or (not user and package.pinned_by_torch)):
        remedy = f"Install the {provider} that torch requires; `pip check` names it."
        cures = [] if missing.name in package.instead else _fitting_release(provider, e) or cures
    # Only the reporter's own release of a package is sure to use the name.
    script = failing_import(frames, user) if user != "torch" and e.facts.get(user) else ""
    if script:
        fault = {user: e.facts.value(user)} | fault
        if advice == _UPDATE_USER:
            cures = _fitting_release(user, e) + cures
        elif _mismatch(user, e):
            cures += _fitting_release(user, e)
    script = script or f"from {missing.module} import {missing.name}"

    # The user's own code may simply have the name wrong.
    level = Support.PLAUSIBLE if is_import and "cannot" in missing.line.lower else Support.POSSIBLE
    if history or user or e.paste.search("because of the following error"):
        level = Support.STRONG if history else Support.LIKELY
    summary = f"{user or 'The code'} uses {missing.path}, which this {provider} lacks. {history}"
    remedy = (package and package.instead.get(missing.name)) or remedy
    experiment = Experiment(script, fault, cures) if package else Experiment()
    return Hypothesis(
        "package_mismatch", level, summary.strip(), lines, remedy, experiment=experiment
    )


def changed_interface(e: Evidence) -> Iterator[Hypothesis]:
    """Blame the releases where an installed package's own call fails, with no input of the user."""
    for line in e.unrelated[-1:]:
        frames = frames_above(e.paste, line)
        loading = frames_in_import(frames) if _OF_AN_INTERFACE.search(line.lower) else []
        user = frames[0].package if frames else ""
        # torch calls the user's functions, and `kwargs` passes on the user's arguments.
        own_call = user not in ("", "torch") and "args" not in frames[0].source
        if loading and user not in ("", loading[-1].package):
            summary = f"{loading[-1].package} fails inside {user} while it is imported."
            remedy = _ALIGN.format(loading[-1].package, user)
        elif own_call and _WRONG_ARGUMENTS.search(line.lower):
            summary = f"{user} calls a function with arguments that it does not take."
            remedy = _ALIGN.format(user, "the function's package")
        else:
            continue
        yield Hypothesis("package_mismatch", Support.PLAUSIBLE, summary, (line,), remedy)


def wrong_release(e: Evidence) -> Iterator[Hypothesis]:
    """Compare the stated packages with torch, and blame one that fails to load, or crashes."""
    errors = [x for x in e.exceptions if _WHILE_LOADING.search(x.lower) and e.ended_the_run(x)]
    # A package may be on the stack of an error that has another cause.
    explained = {hit.line for hit in e.hits if hit.signature.level != Support.PLAUSIBLE}
    named = {extension_behind(e.paste, line) for line in errors[-3:] if line not in explained}
    if not e.exceptions and (crashes := e.paste.lines_matching(_CRASH)):
        # A crash has no traceback, but the command or import before it may name the package.
        errors = crashes[:1]
        commands = e.paste.lines_matching(r"^(?:\$ |import |from \S+ import )(?!.*\binstall )")
        named = {extension_behind(e.paste, x) for x in commands[-9:] if x.number < errors[0].number}
    stacks = [frames_above(e.paste, line) for line in errors[-3:]]
    for name in known_packages():
        if summary := _mismatch(name, e):
            blamed = name in named or any(failing_import(f, name) for f in stacks)
            lines = (*errors[-1:],) if blamed else ()
            level = Support.LIKELY if blamed else Support.POSSIBLE
            yield with_suspect(Hypothesis("package_mismatch", level, summary, lines), e, name)
    cuda, extension = e.facts.value("cuda"), e.facts.value("extension_cuda")
    invalid = e.paste.search("invalid device function")
    if invalid and numbers(cuda) and extension and extension != cuda:
        yield Hypothesis(
            "package_mismatch",
            Support.LIKELY,
            f"An extension was compiled with CUDA {extension}, and torch with {cuda}.",
            (invalid, *e.facts.lines("cuda", "extension_cuda")),
            f"Rebuild the extension with the nvcc of CUDA {cuda}.",
        )


def with_suspect(hypothesis: Hypothesis, e: Evidence, name: str = "") -> Hypothesis:
    """Name the package that a mismatch is about, and add the releases that would fit."""
    errors = hypothesis.evidence[:1]
    name = name or extension_behind(e.paste, errors[0])
    if not name:
        return hypothesis
    package, needed = known_packages()[name], e.facts.value("torch_needed")
    have, torch = e.facts.value(name), e.facts.value("torch")
    cuda, its_cuda = e.facts.value("cuda"), e.facts.value(f"{name}_cuda")
    cures, wanted = _fitting_release(name, e), torch_wanted(name, have)
    remedy = package.advice or f"Install or compile the {name} that is made for this torch."
    if needed:
        cures.insert(0, {"torch": needed})
        # The release that began to ask for it stands in for one that is not stated.
        have = have or next((f.version for f in fits_of(name) if f.torch == f">={needed}"), "")
    elif cuda and its_cuda not in ("", cuda) and not is_mismatch(wanted, torch):
        cures = []
        remedy = f"Install {name} from torch's own index, or compile it with CUDA {cuda}."
    elif wanted and (not torch or is_mismatch(wanted, torch)):
        cures += [{"torch": own}] if (own := torch_for(name, have, e.setup.catalog)) else []
    elif wanted and package.compiled:
        cures = []  # The releases fit, so the builds differ.
        remedy = package.advice or f"Uninstall torch and {name}, and install both from one index."
    frames = frames_above(e.paste, errors[0]) if errors else []
    script = package.script or failing_import(frames, name) or f"import {package.module}"
    known = _mismatch(name, e) or ("" if name in hypothesis.summary else f"The package is {name}.")
    return replace(
        hypothesis,
        summary=known if known == hypothesis.summary else f"{hypothesis.summary} {known}".strip(),
        evidence=(*errors, *e.facts.lines("torch", name, f"{name}_cuda")),
        remedy=remedy,
        experiment=Experiment(
            hypothesis.experiment.script or script, {name: have or "latest"}, cures
        ),
    )


def _mismatch(name: str, e: Evidence) -> str:
    """Return how a stated package contradicts the stated torch, or ""."""
    torch, have = e.facts.value("torch"), e.facts.value(name)
    cuda, its_cuda = e.facts.value("cuda"), e.facts.value(f"{name}_cuda")
    if have and is_mismatch(wanted := torch_wanted(name, have), torch):
        return f"{name} {release(have)} is made for torch{wanted[-1]}, and this is {torch}."
    if its_cuda and e.is_from_a_tool("cuda") and numbers(cuda)[:1] != numbers(its_cuda)[:1]:
        return f"torch is built for CUDA {cuda}, and {name} for {its_cuda}."
    return ""


def _fitting_release(name: str, e: Evidence) -> list[Versions]:
    """Return the newest release of a package for the reporter's torch, unless they have it."""
    build, have = e.setup.build, release(e.facts.value(name))
    fitting = release_for(name, build.torch) if build and build.known else ""
    return [] if not fitting or fitting in (have, minor(have)) else [{name: fitting}]


def _history(
    package: KnownPackage, missing: MissingName, e: Evidence
) -> tuple[Versions, list[Versions], str, str]:
    """Return releases that lack a name, releases that have it, its history and the advice."""
    name, catalog = package.name, e.setup.catalog
    have, (added, removed) = numbers(e.facts.value(name)), package.lifetime(missing.path)
    if added and removed and not have:
        return {name: removed}, [], f"It came with {name} {added}, and went in {removed}.", _ALIGN
    if added and have < numbers(added):
        before = release_before(name, added, catalog)
        return before, [{name: added}], f"It came with {name} {added}.", _UPDATE_PROVIDER
    if removed and (not have or have >= numbers(removed)):
        after, torch = {name: removed}, torch_for(name, removed, catalog)
        if torch and (package.compiled or package.pinned_by_torch):
            after["torch"] = torch
        before = release_before(name, removed, catalog)
        return after, [before], f"It was removed in {name} {removed}.", _UPDATE_USER
    # A run that passes with another release shows that the code has the name right.
    own = e.table.own.get(name, "")
    if others := sorted({cell.get(name, own) for cell in e.table.passing} - {own}, key=numbers):
        advice = _UPDATE_PROVIDER if numbers(others[-1]) > have else _UPDATE_USER
        return {name: own}, [{name: others[-1]}], "Other releases have it.", advice
    return {name: "latest"}, [], "", _ALIGN
