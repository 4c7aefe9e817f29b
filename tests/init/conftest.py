"""An index with stand-ins for two releases of torch, and for packages that the table knows."""

import subprocess

import pytest

import torch_matrix
from tests.init.sources import source_of
from tests.support.index import COMPILED, Index


def _fill(index):
    index.add_torch("2.1.2", "12.1")
    index.add_torch("2.2.2", "12.1")
    index.add("tqdm", "4.0", day="2024-01-01")
    index.add("tqdm", "5.0", day="2025-01-01")
    index.add("pillow", "9.0", day="2024-01-01", files={"PIL/__init__.py": ""})
    index.add("thop", "1.0", "import six", day="2024-01-01")
    index.add("six", "1.0", day="2024-01-01")
    index.add("wandb", "1.0", day="2024-01-01")
    index.add("apex", "1.0", day="2024-01-01")
    index.add("obscure", "1.0", day="2024-01-01")
    for version in ("0.1", "0.2", "0.3", "0.4"):
        index.add("timm", version, "OLD = 1" if version < "0.3" else "", day="2024-01-01")
    index.add("scipy", "1.2", files={"scipy/misc.py": "imread = 1"}, day="2024-01-01")
    index.add("scipy", "1.3", files={"scipy/misc.py": ""}, day="2024-01-01")
    index.add("native", "1.0", tag=COMPILED.replace("cp36-abi3", "cp27-cp27m"), day="2024-01-01")
    index.add("native", "1.1", tag=COMPILED, day="2024-01-01")
    index.add("native", "2.0", tag=COMPILED, day="2024-01-01")
    index.add("strict", "1.0", requires=["tqdm>=5"], day="2024-01-01")
    index.add("wrapper", "1.0", requires=["late"], day="2024-01-01")
    breaks = "raise RuntimeError('needs libbar')"
    # With this file, uv needs no build until it installs.
    metadata = {"PKG-INFO": "Metadata-Version: 2.2\nName: late\nVersion: 1.0\n"}
    index.add_source("late", "1.0", source_of("late", breaks, is_static=False) | metadata)
    index.add_source("early", "1.0", source_of("early", breaks, is_static=False))
    index.add_source("plugin", "1.0", source_of("plugin", "import torch", is_static=False))
    index.add("binding", "1.0", requires=["old"], day="2024-01-01")
    index.add("old", "0.9", tag=COMPILED)
    index.add("old", "1.0", tag=COMPILED.replace("cp36-abi3", "cp27-cp27m"))
    index.add_source("old", "1.0", source_of("old", breaks))


@pytest.fixture(scope="session")
def init_site(tmp_path_factory):
    index = Index()
    _fill(index)
    yield index, tmp_path_factory.mktemp("cache")
    index.close()


@pytest.fixture
def index(init_site, project, monkeypatch):
    """The index. The project's folder is the current one."""
    index, cache = init_site
    project.variables |= {"MATRIX_CACHE_DIR": str(cache), "UV_DEFAULT_INDEX": index.url}
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.folder)
    return index


@pytest.fixture
def search(index):
    """Searches on the tests' own Python, so that none is fetched."""

    def search(command="python train.py", **keys):
        keys = {"python": "3.11", "torch": "2.1.2", "backend": "local", "gpu": "none"} | keys
        return torch_matrix.init(command=command, **keys)

    return search


@pytest.fixture
def commit(project):
    def commit(day):
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for words in (["init"], ["add", "-A"], ["commit", "-m", "a", f"--date={day}T12:00:00"]):
            subprocess.run([*git, *words], cwd=project.folder, check=True, capture_output=True)

    return commit
