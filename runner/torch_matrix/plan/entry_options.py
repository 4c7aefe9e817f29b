"""Joins the options of the whole file with those of one entry, and finds the files they name."""

import os
import shutil
from pathlib import Path

from torch_matrix.model.environment import (
    Base,
    Environment,
    FromFile,
    Image,
    ImageFile,
    Install,
    Interpreter,
    Mount,
    Packages,
    Published,
)
from torch_matrix.plan.fit_packages import Level
from torch_matrix.spec.declared.formats import is_dockerfile, read_packages, split_extras
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.document import KeyPath
from torch_matrix.spec.fields import is_image_path
from torch_matrix.spec.matrix_file import Entry, EnvironmentOptions, Spec
from torch_matrix.util.files import digest, file_digest
from torch_matrix.util.versions import package_name


def base_kind(entry: Entry) -> type[Base]:
    if is_image_path(entry.image):
        return ImageFile
    if entry.image or is_dockerfile(entry.from_file):
        return Image
    return Interpreter if entry.interpreter else Published


def _base(spec: Spec, entry: Entry, file: FromFile | None) -> Base:
    kind = base_kind(entry)
    if kind is ImageFile:
        return ImageFile(os.path.abspath(spec.path(entry.image)), entry.interpreter)
    if kind is Image:
        return Image(entry.image, entry.interpreter, file)
    if kind is Interpreter:
        return Interpreter(_interpreter(spec, entry.interpreter))
    return Published()


def with_options(spec: Spec, key_path: KeyPath, entry: Entry) -> Environment:
    """Return an environment with all but its axes and its packages filled in."""
    file = spec.file
    levels: list[tuple[KeyPath, EnvironmentOptions]] = [((), file), (key_path, entry)]
    image_file = base_kind(entry) is ImageFile
    template = None
    for where, options in levels:
        if options.template and not image_file:
            template = _existing_path(spec, (*where, "template"), options.template)
    from_file = _from_file(spec, key_path, entry)
    return Environment(
        name="",
        backend="",
        base=_base(spec, entry, from_file),
        packages=Packages(
            frozen=bool(file.no_deps if entry.no_deps is None else entry.no_deps),
            apt=() if image_file else tuple(dict.fromkeys([*file.apt, *entry.apt])),
        ),
        template=template,
        install=_install(spec, key_path, entry),
        from_file=from_file,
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


def _from_file(spec: Spec, key_path: KeyPath, entry: Entry) -> FromFile | None:
    if not entry.from_file:
        return None
    path = _existing_path(spec, (*key_path, "from"), split_extras(entry.from_file)[0])
    if not path.is_file() or not os.access(path, os.R_OK):
        raise spec.document.error((*key_path, "from"), f"{path} is not a file that can be read")
    context = spec.path(entry.context) if entry.context else path.parent
    if not context.is_dir():
        raise spec.document.error((*key_path, "context"), f"{context} is not a folder")
    path, context = Path(os.path.abspath(path)), Path(os.path.abspath(context))
    contents = file_digest(path)
    if entry.target or entry.args:
        contents = digest(contents, entry.target, entry.args)
    return FromFile(entry.from_file, path, contents, context, entry.target, entry.args)


def package_levels(
    spec: Spec, key_path: KeyPath, entry: Entry, notes: dict[str, None]
) -> list[Level]:
    """Read the packages of the whole file and of the entry, where any can be installed."""
    file, kind = spec.file, base_kind(entry)
    if kind is ImageFile:
        if file.packages or file.requirements or file.apt or file.template:
            notes[f"Nothing is installed into {entry.image}."] = None
        return []
    if kind is Interpreter:
        if entry.packages or entry.requirements:
            raise spec.document.error(
                (*key_path, "packages" if entry.packages else "requirements"),
                "nothing is installed into an interpreter of your own",
                "Install the packages there yourself, or give `torch` in place of `interpreter`.",
            )
        if file.packages or file.requirements:
            notes[f"No packages are installed into {entry.interpreter}."] = None
        return []
    return [_read_level(spec, (), file), _read_level(spec, key_path, entry)]


def _read_level(spec: Spec, where: KeyPath, options: EnvironmentOptions) -> Level:
    found = Requirements()
    for index, text in enumerate(options.requirements):
        name, extras = split_extras(text)
        path = _existing_path(spec, (*where, "requirements", index), name)
        read_packages(path, extras, found, spec.lookups)
    for index, package in enumerate(options.listed_packages):
        if package_name(package) == "torch":
            raise spec.document.error(
                (*where, "packages", index), "torch is an axis", "Give its version under `torch`."
            )
    return Level(found, options.listed_packages)


def _existing_path(spec: Spec, key_path: KeyPath, text: str) -> Path:
    if not os.path.exists(path := spec.path(text)):
        raise spec.document.error(key_path, f"{text!r} does not exist", "Paths start at this file.")
    return path


def _interpreter(spec: Spec, text: str) -> str:
    """Return an interpreter's path without resolving links: a virtualenv's python is one."""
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
