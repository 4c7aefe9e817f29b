"""A large wheel is kept unpacked and only so, and installs as the wheel itself would."""

import os
import subprocess
import sys

from uv import find_uv_bin

from torch_matrix import catalog
from torch_matrix.backends.local import LocalBackend
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

PYTHON = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{PYTHON}/site-packages"
LARGE = {
    "large/weight.bin": bytes(2_000_000),
    "large_alone.py": "",
    "large.pth": "import os; os.environ['LARGE'] = 'seen'",
    "large-1.0.data/scripts/large-script": "#!python\nprint('script')",
    "large-1.0.data/data/share/large.txt": "data",
    "large-1.0.data/purelib/large_pure.py": "",
    "large-1.0.dist-info/entry_points.txt": "[console_scripts]\nlarge-tool = large:main",
}
BACKEND = """
import large, zipfile
def build_wheel(out, *_, **__):
    with zipfile.ZipFile(out + '/made-1.0-py3-none-any.whl', 'w') as wheel:
        wheel.writestr('made.py', 'BY = %r' % large.__version__)
        wheel.writestr('made-1.0.dist-info/METADATA', open('PKG-INFO').read())
        wheel.writestr('made-1.0.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true')
        wheel.writestr('made-1.0.dist-info/RECORD', '')
    return 'made-1.0-py3-none-any.whl'
"""


def build(*requirements, locked=(), **options):
    backend = LocalBackend(load_settings(), **options)
    env = environment_for("9.0.0", "local", catalog.load(), python=PYTHON)
    env = env.with_packages(requirements=requirements, locked=locked)
    backend.build(env, lambda _: None, Cancel())
    return backend.prefix(env)


def output(*command):
    return subprocess.check_output(command, text=True).strip()


def files_of_large(prefix):
    paths = (path.relative_to(prefix) for path in prefix.rglob("*") if path.is_file())
    return {str(p) for p in paths if "large" in str(p) and p.name != "uv_cache.json"}


def test_two_environments_share_one_download_and_one_copy(index, cache):
    index.add("small", "1.0")
    first, second = build(), build("small")
    assert index.downloads["torch-9.0.0-py3-none-any.whl"] == 1
    large = {path.stat().st_ino for path in cache.rglob("*") if path.stat().st_size > 1_000_000}
    assert large == {(at / SITE / "torch/lib/weight.so").stat().st_ino for at in (first, second)}
    assert len(large) == 1


def test_the_wheel_stays_for_a_run_that_builds_images_too(index, cache):
    build(keeps_wheels=True)
    assert list(cache.glob("wheels/*/torch-*.whl"))


def test_a_stub_installs_what_the_wheel_would(index, tmp_path):
    index.add("large", "1.0", "def main(): print('tool')", files=LARGE)
    ours, plain = build("large"), tmp_path / "plain"
    uv = [find_uv_bin(), "--quiet", "--no-cache"]
    subprocess.run([*uv, "venv", "--python", sys.executable, plain], check=True)
    subprocess.run([*uv, "pip", "install", "--python", plain, "large"], check=True)
    assert files_of_large(ours) - {f"{SITE}/large-1.0.dist-info/REQUESTED"} == files_of_large(
        plain
    ) - {f"{SITE}/large-1.0.dist-info/REQUESTED"}
    assert output(ours / "bin/large-tool") == "tool"
    assert output(ours / "bin/large-script") == "script"
    assert output(ours / "bin/python", "-c", "import os; print(os.environ['LARGE'])") == "seen"


def test_a_later_step_replaces_a_package_whole(index):
    index.add("large", "1.0", files={"large/old.bin": bytes(2_000_000)})
    index.add("large", "2.0", files={"large/new.bin": bytes(2_000_000)})
    prefix = build("large>=2", locked=("large==1.0",))
    assert sorted(os.listdir(prefix / SITE / "large")) == ["__init__.py", "new.bin"]


def test_a_build_from_source_can_use_a_stub(index):
    index.add("large", "1.0", files={"large/weight.bin": bytes(2_000_000)})
    system = "[build-system]\nrequires=['large']\nbuild-backend='backend'\nbackend-path=['.']"
    metadata = "Metadata-Version: 2.2\nName: made\nVersion: 1.0\n"
    files = {"pyproject.toml": system, "backend.py": BACKEND, "PKG-INFO": metadata}
    index.add_source("made", "1.0", files)
    prefix = build("large", "made")
    assert output(prefix / "bin/python", "-c", "import made; print(made.BY)") == "1.0"
