"""A build backend that needs no download. Tests copy it into the projects that they install.

It packs the package that project.json names. With ext.c it imports torch, and compiles the file.
"""

import glob
import json
import os
import subprocess
import uuid
import zipfile


def build_wheel(out, config_settings=None, metadata_directory=None):
    with open("project.json") as stream:
        project = json.load(stream)
    name, top, tag = project["name"], project["top"], "py3-none-any"
    made = {f"{name}/_build.py": f"ID = {uuid.uuid4().hex!r}\nMODE = {os.getenv('MODE')!r}\n"}
    exec(project["code"])
    if os.path.exists("ext.c"):
        import torch

        release = "-DTORCH=" + torch.__version__.replace(".", "")
        library, tag = f"{top}{name}/_ext.so", "py3-none-linux_" + os.uname().machine
        subprocess.check_call(["cc", "-shared", "-fPIC", release, "ext.c", "-o", library])
    info = f"{name}-1.0.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0", "Provides-Extra: test"]
    lines += [f"Requires-Dist: {text}" for text in project["requires"]]
    made[f"{info}/METADATA"] = "\n".join(lines) + "\n"
    made[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    made[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name}-tool = {name}:main\n"
    made[f"{info}/RECORD"] = ""
    file = f"{name}-1.0-{tag}.whl"
    with zipfile.ZipFile(os.path.join(out, file), "w") as wheel:
        for path in glob.glob(f"{top}{name}/*.*"):
            wheel.write(path, path[len(top) :])
        for path, text in made.items():
            wheel.writestr(path, text)
    return file
