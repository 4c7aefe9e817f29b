"""Plans a matrix in this process, on GPUs that are only described."""

from collections import defaultdict

from torch_matrix import catalog
from torch_matrix.model.device import Gpu
from torch_matrix.plan.cells import Selection, make_plan
from torch_matrix.plan.columns import GpuChoice
from torch_matrix.plan.expand import expand
from torch_matrix.spec.cases import find_cases
from torch_matrix.spec.matrix_file import read_spec


def gpu(index, name="Tesla V100-PCIE-32GB", arch="7.0"):
    return Gpu(index, f"GPU-{index:08x}-0000-0000-0000-000000000000", name, arch, 0, "580.1", index)


def expanded(folder, text):
    path = folder / "matrix.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    spec = read_spec(path)
    rows = spec.path(spec.file.catalog) if spec.file.catalog else None
    return expand(spec, catalog.load(rows), lambda: "docker")


def planned(folder, text, gpus=(), choice="all", **selection):
    (folder / "cases").mkdir(exist_ok=True)
    if not any((folder / "cases").iterdir()):
        (folder / "cases/one.py").write_text("pass")
    expansion = expanded(folder, text)
    spec = read_spec(folder / "matrix.yaml")
    chosen = Selection(GpuChoice.parse(choice, catalog.load(), gpus), **selection)
    reachable = defaultdict(lambda: gpus, docker=gpus)
    return make_plan(spec, expansion, find_cases(spec), catalog.load(), reachable, chosen)
