"""Joins the options of the whole file with those of one entry, and finds the files they name."""

import os
import shutil
from pathlib import Path

from runner.model.environment import Environment, Install, Mount, Origin
from runner.spec.document import KeyPath
from runner.spec.fields import is_image_path
from runner.spec.matrix_file import Entry, EnvironmentOptions, Spec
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


def with_options(
    spec: Spec, key_path: KeyPath, entry: Entry, notes: dict[str, None]
) -> Environment:
    """Return an environment with all but its axes filled in."""
    file = spec.file
    levels: list[tuple[KeyPath, EnvironmentOptions]] = [((), file), (key_path, entry)]
    packages: list[str] = []
    links: list[str] = []
    origin = origin_of(entry)
    image_file = origin is Origin.IMAGE_FILE
    if image_file:
        if file.packages or file.requirements or file.apt or file.template:
            notes[f"Nothing is installed into {entry.image}."] = None
    elif origin is Origin.INTERPRETER:
        if entry.packages or entry.requirements:
            raise spec.document.error(
                (*key_path, "packages" if entry.packages else "requirements"),
                "nothing is installed into an interpreter of your own",
                "Install the packages there yourself, or give `torch` in place of `interpreter`.",
            )
        if file.packages or file.requirements:
            notes[f"No packages are installed into {entry.interpreter}."] = None
    else:
        for where, options in levels:
            listed = _read_packages(spec, where, options, notes)
            # An entry's requirement for a package replaces the file's.
            replaced = {package_name(package) for package in listed.packages}
            packages = [p for p in packages if package_name(p) not in replaced] + listed.packages
            links += listed.links
    template = None
    for where, options in levels:
        if options.template and not image_file:
            template = _existing_path(spec, (*where, "template"), options.template)
    return Environment(
        name="",
        backend="",
        origin=origin,
        packages=tuple(dict.fromkeys(packages)),
        links=tuple(dict.fromkeys(links)),
        image=os.path.abspath(spec.path(entry.image)) if image_file else entry.image,
        interpreter=entry.interpreter if entry.image else _interpreter(spec, entry.interpreter),
        template=template,
        install=_install(spec, key_path, entry),
        apt=() if image_file else tuple(dict.fromkeys([*file.apt, *entry.apt])),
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


def _install(spec: Spec, key_path: KeyPath, entry: Entry) -> Install | None:
    text = entry.install or spec.file.install
    if not text:
        return None
    where = (*key_path, "install") if entry.install else ("install",)
    name, _, extras = text.removesuffix("]").partition("[")
    folder = _existing_path(spec, where, name).resolve()
    if not any((folder / file).is_file() for file in ("pyproject.toml", "setup.py")):
        raise spec.document.error(where, f"{folder} has no pyproject.toml or setup.py to install")
    return Install(folder, tuple(extras.replace(",", " ").split()))


def _read_packages(
    spec: Spec, where: KeyPath, options: EnvironmentOptions, notes: dict[str, None]
) -> Requirements:
    found = Requirements()
    for index, name in enumerate(options.requirements):
        read_requirements(_existing_path(spec, (*where, "requirements", index), name), found)
    kept = []
    for package in found.packages:
        name = package_name(package)
        if name in ("torch", *COMPANIONS) and package != name:
            found.notes.append(
                f"The requirement {package} is overridden by each environment's torch."
            )
        if name != "torch":
            kept.append(name if name in COMPANIONS else package)
    for index, package in enumerate(options.listed_packages):
        if package_name(package) == "torch":
            raise spec.document.error(
                (*where, "packages", index), "torch is an axis", "Give its version under `torch`."
            )
    notes |= dict.fromkeys(found.notes)
    return Requirements(kept + options.listed_packages, found.links)


def _existing_path(spec: Spec, key_path: KeyPath, text: str) -> Path:
    if not os.path.exists(path := spec.path(text)):
        raise spec.document.error(key_path, f"{text!r} does not exist", "Paths start at this file.")
    return path


def _interpreter(spec: Spec, text: str) -> str:
    """Return an interpreter's path without resolving links: a virtualenv's python is one."""
    if not text:
        return ""
    path = spec.path(text)
    if "/" not in text and not os.path.exists(path):
        return shutil.which(text) or text
    return os.path.abspath(path / "bin/python" if os.path.isdir(path) else path)


def _mount(spec: Spec, key_path: KeyPath, text: str) -> Mount:
    """Parse `SOURCE`, `SOURCE:TARGET` or `SOURCE:TARGET:rw`."""
    source, target, mode = [*text.split(":", 2), "", ""][:3]
    if mode not in ("", "ro", "rw") or (target and not target.startswith("/")):
        raise spec.document.error(
            key_path, f"{text!r} is not a mount", "Write it like data, data:/data or out:/out:rw."
        )
    path = Path(os.path.abspath(spec.path(source)))
    if not spec.file.hosts:  # On another host, the path means that host's disk.
        _existing_path(spec, key_path, source)
    return Mount(path, target or str(path), mode == "rw")
