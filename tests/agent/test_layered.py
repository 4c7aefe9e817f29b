"""The virtualenv that lays installed folders over an environment."""

import json
import os
import subprocess
import sys

from torch_matrix.agent import layered


def test_a_program_sees_the_layer_though_its_environment_is_reached_through_a_link(tmp_path):
    real, root = tmp_path / "real", tmp_path / "root"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", real], check=True)
    (tmp_path / "link").symlink_to(real)
    (real / "bin/tool").write_text(f"#!{real}/bin/python\nimport added\n")
    (real / "bin/tool").chmod(0o755)
    (root / "layer").mkdir(parents=True)
    (root / "layer/added.py").write_text("print('from the layer')")
    (root / layered.FILE).write_text(json.dumps({"sites": ["layer"], "sources": {}}))

    start = f"import {layered.__name__} as layered; layered.main()"
    command = [tmp_path / "link/bin/python", "-c", start, "tool"]
    variables = {layered.ROOT_VARIABLE: str(root), "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output(command, env=variables, text=True) == "from the layer\n"
