"""Puts flags such as `--torch` on the entries of a matrix file, and changes nothing else."""

from dataclasses import replace
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.formats import is_dockerfile
from torch_matrix.spec.document import KeyPath
from torch_matrix.spec.fields import is_image_path
from torch_matrix.spec.matrix_file import Entry, MatrixFile, Spec
from torch_matrix.util.versions import package_name


def with_overrides(spec: Spec, given: MatrixFile, sets_install: bool) -> Spec:
    """Apply `given`, the flags as keys, to each entry. One that cannot take them is left out."""
    asked = given.matrix or Entry()
    axes = {name: getattr(asked, name) for name in ("torch", "cuda", "python", "backend")}
    axes = {name: values for name, values in axes.items() if values}
    entries: dict[KeyPath, Entry] = {}
    notes = []
    for key_path, entry in spec.entries:
        if flag := _refused_flag(entry, asked):
            name = entry.name or entry.image or entry.from_file or entry.interpreter
            notes.append(f"{name} is left out, since {flag} cannot change it.")
            continue
        changes = axes | _options(entry, given) | ({"install": ""} if sets_install else {})
        if asked.backend:
            changes["backend"] = [name for name in asked.backend if name in _backends(entry)]
        entries[key_path] = entry.model_copy(update=changes)
    if not entries and asked.torch:
        entries[("matrix",)] = Entry().model_copy(update=axes)
    if notes and not entries:
        raise InputError(f"no environment remains: {notes[0]}", "Add --torch for a new one.")
    if axes:
        entries = _without_repeats(entries)
    spec = replace(
        spec, varied=asked.package_axes, notes=(*spec.notes, *notes), has_new_axes=bool(axes)
    )
    return _with_entries(spec, entries)


def _backends(entry: Entry) -> tuple[str, ...]:
    if is_image_path(entry.image):
        return ("apptainer",)
    if entry.image or is_dockerfile(entry.from_file):
        return ("docker", "apptainer")
    return ("local",) if entry.interpreter else ("local", "docker", "apptainer")


def _refused_flag(entry: Entry, asked: Entry) -> str:
    """Return a flag that asks for a change in what the user's own image or interpreter fixes."""
    is_built = is_dockerfile(entry.from_file)
    is_fixed = bool(entry.image or entry.interpreter) and not is_built
    refused = {
        "--torch": asked.torch and is_fixed,
        "--cuda": asked.cuda and (is_fixed or (is_built and not (asked.torch or entry.torch))),
        "--python": asked.python and (is_fixed or is_built),
        "--backend": asked.backend and not set(asked.backend) & set(_backends(entry)),
        "--vary": asked.packages and "docker" not in _backends(entry),
    }
    return next((flag for flag, is_refused in refused.items() if is_refused), "")


def _options(entry: Entry, given: MatrixFile) -> dict[str, Any]:
    """An entry's options outrank the whole file's, so the flags must be repeated in them."""
    changes: dict[str, Any] = {"env": entry.env | given.env}
    if entry.requirements or entry.listed_packages or entry.from_file:
        changes["requirements"] = [*entry.requirements, *given.requirements]
        if not entry.package_axes:
            replaced = set(map(package_name, given.listed_packages))
            kept = [text for text in entry.listed_packages if package_name(text) not in replaced]
            changes["packages"] = [*kept, *given.listed_packages]
    return changes


def _without_repeats(entries: dict[KeyPath, Entry]) -> dict[KeyPath, Entry]:
    """Make one of entries such as `old` and `new`, which now differ only in their names."""
    kept: dict[KeyPath, Entry] = {}
    first_with: dict[str, KeyPath] = {}
    for key_path, entry in entries.items():
        first = first_with.setdefault(entry.model_dump_json(exclude={"name"}), key_path)
        kept[first] = entry if first == key_path else entry.model_copy(update={"name": ""})
    return kept


def _with_entries(spec: Spec, entries: dict[KeyPath, Entry]) -> Spec:
    """Replace the entries. Errors still point at the lines that they came from."""
    included = [key_path for key_path in entries if key_path != ("matrix",)]
    lines = {key: line for key, line in spec.document.lines.items() if key[:1] != ("include",)}
    for index, key_path in enumerate(included):
        for key, line in spec.document.lines.items():
            if key[:2] == key_path:
                moved = ("include", index, *key[2:])
                lines[moved] = line
    keys = {"matrix": entries.get(("matrix",)), "include": [entries[key] for key in included]}
    file, document = spec.file.model_copy(update=keys), replace(spec.document, lines=lines)
    return replace(spec, file=file, document=document)
