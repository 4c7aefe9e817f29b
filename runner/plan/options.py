"""Joins the options of the whole file with those of one entry, and finds the files they name."""

import os
import shutil
from pathlib import Path

from runner.model.environment import Environment, Mount, Origin
from runner.spec.document import Place
from runner.spec.fields import is_image_path
from runner.spec.matrix_file import Entry, Options, Spec
from runner.spec.requirements import Requirements, read_requirements
from runner.util.versions import package_name

#: Built against one torch each, so the matrix's torch decides them and not the project's pins.
COMPANIONS = ("torchvision", "torchaudio")


def origin_of(entry: Entry) -> Origin:
    if is_image_path(entry.image):
        return Origin.IMAGE_FILE
    if entry.image:
        return Origin.IMAGE
    return Origin.INTERPRETER if entry.interpreter else Origin.BUILD


def with_options(spec: Spec, place: Place, entry: Entry, notes: dict[str, None]) -> Environment:
    """An environment with all but its axes filled in."""
    file = spec.file
    levels: list[tuple[Place, Options]] = [((), file), (place, entry)]
    packages: list[str] = []
    links: list[str] = []
    origin = origin_of(entry)
    image_file = origin is Origin.IMAGE_FILE
    if image_file:
        if file.packages or file.requirements or file.template:
            notes[f"Nothing is installed into {entry.image}."] = None
    elif origin is Origin.INTERPRETER:
        if entry.packages or entry.requirements:
            raise spec.document.error(
                (*place, "packages" if entry.packages else "requirements"),
                "nothing is installed into an interpreter of your own",
                "Install the packages there yourself, or give `torch` in place of `interpreter`.",
            )
        if file.packages or file.requirements:
            notes[f"No packages are installed into {entry.interpreter}."] = None
    else:
        for where, options in levels:
            listed = _listed(spec, where, options, notes)
            # An entry's own word on a package replaces the file's.
            again = {package_name(package) for package in listed.packages}
            packages = [p for p in packages if package_name(p) not in again] + listed.packages
            links += listed.links
    template = None
    for where, options in levels:
        if options.template and not image_file:
            template = _existing(spec, (*where, "template"), options.template)
    return Environment(
        name="",
        backend="",
        origin=origin,
        packages=tuple(dict.fromkeys(packages)),
        links=tuple(dict.fromkeys(links)),
        image=os.path.abspath(spec.path(entry.image)) if image_file else entry.image,
        interpreter=entry.interpreter if entry.image else _interpreter(spec, entry.interpreter),
        template=template,
        variables=file.env | entry.env,
        shm_size=entry.shm_size or file.shm_size,
        memory=entry.memory or file.memory,
        network=bool(file.network if entry.network is None else entry.network),
        mounts=tuple(
            _mount(spec, (*where, "mounts", index), text)
            for where, options in levels
            for index, text in enumerate(options.mounts)
        ),
        limits={str(name): value for name, value in (file.limits | entry.limits).items()},
        gpus=tuple(entry.gpu),
    )


def _listed(spec: Spec, where: Place, options: Options, notes: dict[str, None]) -> Requirements:
    found = Requirements()
    for index, name in enumerate(options.requirements):
        read_requirements(_existing(spec, (*where, "requirements", index), name), found)
    kept = []
    for package in found.packages:
        name = package_name(package)
        if name in ("torch", *COMPANIONS) and package != name:
            found.notes.append(f"The requirement {package} gives way to each environment's torch.")
        if name != "torch":
            kept.append(name if name in COMPANIONS else package)
    for index, package in enumerate(options.packages):
        if package_name(package) == "torch":
            raise spec.document.error(
                (*where, "packages", index), "torch is an axis", "Give its version under `torch`."
            )
    notes |= dict.fromkeys(found.notes)
    return Requirements(kept + options.packages, found.links)


def _existing(spec: Spec, place: Place, text: str) -> Path:
    if not os.path.exists(path := spec.path(text)):
        raise spec.document.error(place, f"{text!r} does not exist", "Paths start at this file.")
    return path


def _interpreter(spec: Spec, text: str) -> str:
    """Links are kept: a virtualenv's python is one."""
    if not text:
        return ""
    path = spec.path(text)
    if "/" not in text and not os.path.exists(path):
        return shutil.which(text) or text
    return os.path.abspath(path / "bin/python" if os.path.isdir(path) else path)


def _mount(spec: Spec, place: Place, text: str) -> Mount:
    """`SOURCE`, `SOURCE:TARGET` or `SOURCE:TARGET:rw`."""
    source, target, mode = [*text.split(":", 2), "", ""][:3]
    if mode not in ("", "ro", "rw") or (target and not target.startswith("/")):
        raise spec.document.error(
            place, f"{text!r} is not a mount", "Write it like data, data:/data or out:/out:rw."
        )
    path = Path(os.path.abspath(spec.path(source)))
    if not spec.file.hosts:  # On another host, the path means that host's disk.
        _existing(spec, place, source)
    return Mount(path, target or str(path), mode == "rw")
