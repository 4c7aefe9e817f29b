"""Defines the keys of matrix.yaml, and reads it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from torch_matrix.errors import InputError
from torch_matrix.spec import fields as f
from torch_matrix.spec.case_file import CaseEntry
from torch_matrix.spec.declared import Lookups
from torch_matrix.spec.document import Document, KeyPath, read_document
from torch_matrix.spec.fields import Many, Section
from torch_matrix.spec.packages import AptPackage, PackageAxes, Packages


class EnvironmentOptions(Section):
    """Holds what may be set for the whole file, or for some environments."""

    packages: Packages = []
    #: Install `packages` alone, whatever they require.
    no_deps: bool | None = None
    requirements: Many[f.Text] = []
    #: The project's folder, with any extras: `.[test]`.
    install: f.Text = ""
    apt: Many[AptPackage] = []
    env: dict[f.VariableName, f.Text | None] = {}
    shm_size: f.Size | None = None
    memory: f.Size | None = None
    network: bool | None = None
    mounts: Many[f.Text] = []
    limits: dict[Literal["nofile", "memlock", "stack", "nproc"], int] = {}
    template: f.Text = ""

    @property
    def listed_packages(self) -> list[str]:
        return self.packages if isinstance(self.packages, list) else []

    @property
    def package_axes(self) -> dict[str, list[str]]:
        return self.packages if isinstance(self.packages, dict) else {}


class Axes(Section):
    torch: Many[f.TorchOrRange] = []
    cuda: Many[f.Cuda] = []
    cudnn: Many[f.Cudnn] = []
    python: Many[f.PythonOrRange] = []
    backend: Many[f.BackendName] = []
    source: Many[f.Source] = []
    gpu: Many[f.GpuLabel] = []


class Entry(EnvironmentOptions, Axes):
    """`matrix`, or one item of `include`: every combination of its axes."""

    name: f.Name = ""
    channel: f.Name = ""
    image: f.Image = ""
    interpreter: f.Text = ""
    #: A file of the user's that describes the environment.
    from_file: f.Text = Field(default="", alias="from")
    #: The folder that its build reads from, if it is a Dockerfile.
    context: f.Text = ""
    #: The stage of the Dockerfile to build, and the values of its `ARG`s.
    target: f.Name = ""
    args: dict[f.VariableName, f.Text] = {}


class Exclusion(Axes):
    name: Many[f.Text] = []
    case: Many[f.Text] = []
    packages: PackageAxes = {}


def _one_word(text: str) -> str:
    if not re.fullmatch(r"[\w.,:=+*&|()\[\]@/-]{1,200}", text, re.ASCII):
        raise ValueError(
            f"{text!r:.80} cannot be given to sbatch\nWrite it as one word, like gpu:v100:1 or a|b."
        )
    return text


SlurmWord = Annotated[str, AfterValidator(_one_word)]


class SlurmRequest(Section):
    """What a job asks Slurm for. What is left out is the cluster's default."""

    partition: SlurmWord = ""
    account: SlurmWord = ""
    qos: SlurmWord = ""
    gres: SlurmWord = ""
    constraint: SlurmWord = ""
    time: f.Seconds | None = None
    cpus: int | None = Field(default=None, gt=0)
    memory: f.Size | None = None

    @field_validator("time")
    @classmethod
    def _whole_minutes(cls, seconds: float | None) -> float | None:
        if seconds is not None and seconds < 60:
            raise ValueError(f"{seconds:g} s is less than Slurm's minute\nWrite it like 30m or 2h.")
        return seconds

    @field_validator("time", mode="before")
    @classmethod
    def _has_a_unit(cls, time: object) -> object:
        if str(time).strip().isdecimal():  # Minutes to sbatch, and seconds in the rest of the file.
            raise ValueError(f"{time} has no unit\nWrite it like 30m or 2h.")
        return time


class Slurm(SlurmRequest):
    #: For each kind of GPU, and for `cpu`, what its jobs ask for in place of the above.
    gpus: dict[f.GpuLabel, SlurmRequest] = {}


class MatrixFile(EnvironmentOptions):
    matrix: Entry | None = None
    include: Many[Entry] = []
    exclude: Many[Exclusion] = []
    gpus: Many[f.GpuLabel] = []
    cases: Many[CaseEntry] = []
    project: f.Text = ""
    #: Paths in the project that are copied although they are secret, large or a tool's own.
    bring: Many[f.Text] = []
    #: Where a case that lies in the project starts.
    workdir: Literal["script", "project"] = "script"
    timeout: f.Seconds | None = None
    catalog: f.Text = ""
    hosts: Many[f.Text] = []
    slurm: Slurm | None = None


@dataclass(frozen=True)
class Spec:
    """A matrix file that has been read, with the means to point at its lines."""

    file: MatrixFile
    document: Document
    #: False for the empty one that stands in where there is no file.
    is_from_file: bool = True
    #: The flags and the command that were put on top of the file, with their secrets hidden.
    arguments: tuple[str, ...] = ()
    #: The axes of `--vary`, which outrank all that the file says of these packages.
    varied: dict[str, list[str]] = field(default_factory=dict)
    #: Whether flags replaced some of the entries' axes.
    has_new_axes: bool = False
    #: What the user should know about the effect of the flags.
    notes: tuple[str, ...] = ()
    #: `--steps` and `--cuda-on-cpu`, for every case.
    steps: int | None = None
    cuda_on_cpu: bool = False
    #: Answers what the files that it names cannot: a setup.py's requirements, and a pin's wheels.
    lookups: Lookups = field(default_factory=Lookups, compare=False)

    @property
    def entries(self) -> list[tuple[KeyPath, Entry]]:
        """Return `matrix` and the items of `include`, each with its place in the file."""
        first: list[tuple[KeyPath, Entry]] = []
        if self.file.matrix:
            first = [(("matrix",), self.file.matrix)]
        return [*first, *((("include", n), entry) for n, entry in enumerate(self.file.include))]

    @property
    def container_backend(self) -> str:
        """Return the backend that runs images where none is named. A job has no Docker."""
        return "apptainer" if self.file.slurm else "docker"

    @property
    def main_entry(self) -> Entry:
        """Return `matrix` if it describes builds of torch, and no file or image of the user's."""
        entry = self.file.matrix or Entry()
        return Entry() if entry.image or entry.interpreter or entry.from_file else entry

    @property
    def folder(self) -> Path:
        return self.document.path.absolute().parent

    @property
    def variables(self) -> dict[str, str]:
        """Return every variable that the file sets, numbered since entries may share a name."""
        options = [self.file, *(entry for _, entry in self.entries)]
        pairs = [pair for one in options for pair in one.env.items()]
        pairs += [pair for _, entry in self.entries for pair in entry.args.items()]
        return {f"{n}_{name}": value for n, (name, value) in enumerate(pairs) if value is not None}

    def path(self, text: str) -> Path:
        """Resolve a path that the file gives: relative to the file, or under `~`."""
        return self.folder / (Path.home() / text[2:] if text.startswith("~/") else text)


def default_file() -> Path | None:
    """Return the matrix file of the current folder, if it has one."""
    return next(filter(Path.is_file, map(Path, ("matrix.yaml", "matrix.yml"))), None)


def empty_spec() -> Spec:
    return Spec(MatrixFile(), Document(Path("matrix.yaml")), is_from_file=False)


def read_spec(path: Path) -> Spec:
    if path.is_dir():
        path = path / "matrix.yaml"
    if not path.exists() and path.with_suffix(".yml").exists():
        path = path.with_suffix(".yml")
    if not path.exists():
        raise InputError(f"{path} does not exist", "Write one with `matrix init`, or name it: -f.")
    document = read_document(path)
    file = document.parse(MatrixFile)
    if file.matrix is None and not file.include:
        raise document.error(
            (), "there are no environments", "Add `matrix: {torch: [2.1.2]}`, or `include`."
        )
    return Spec(file, document)
