"""Plans a matrix in this process, on GPUs that are only described."""

from collections import defaultdict

from runner import catalog
from runner.model.device import Gpu
from runner.plan.cells import Selection, make_plan
from runner.plan.columns import GpuChoice
from runner.plan.expand import expand
from runner.spec.cases import find_cases
from runner.spec.matrix_file import read_spec


def gpu(index, name="Tesla V100-PCIE-32GB", arch="7.0"):
    return Gpu(index, f"GPU-{index:08x}-0000-0000-0000-000000000000", name, arch, 0, "580.1", index)


def expanded(folder, text):
    path = folder / "matrix.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return expand(read_spec(path), catalog.load(), lambda: "docker")


def planned(folder, text, gpus=(), choice="all", **selection):
    (folder / "cases").mkdir(exist_ok=True)
    if not any((folder / "cases").iterdir()):
        (folder / "cases/one.py").write_text("pass")
    expansion = expanded(folder, text)
    spec = read_spec(folder / "matrix.yaml")
    chosen = Selection(GpuChoice.parse(choice, catalog.load(), gpus), **selection)
    reachable = defaultdict(lambda: gpus, docker=gpus)
    return make_plan(spec, expansion, find_cases(spec), catalog.load(), reachable, chosen)
