"""Small projects to install."""

import json
from pathlib import Path

PYPROJECT = """
[build-system]
requires = {requires}
build-backend = "tiny_backend"
backend-path = ["."]
"""
INIT = """
import ctypes, os
from ._build import ID, MODE

def built_for():
    return ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_ext.so")).built_for()

def main():
    print("the tool ran")
"""
EXTENSION = "int built_for(void) { return TORCH; }\n"


def package_files(name="pkg", top="", requires=(), build_requires=(), code="", extension=""):
    """The files of a project. Its package lies in the folder `top`, and its build runs `code`."""
    settings = {"name": name, "top": top, "requires": list(requires), "code": code}
    files = {
        "pyproject.toml": PYPROJECT.format(requires=json.dumps(list(build_requires))),
        "tiny_backend.py": Path(__file__).with_name("tiny_backend.py").read_text(),
        "project.json": json.dumps(settings),
        f"{top}{name}/__init__.py": INIT,
        f"{top}{name}/core.py": "ANSWER = 1\n",
    }
    return files | {"ext.c": extension} if extension else files


def write_package(project, **keys):
    for name, text in package_files(**keys).items():
        project.write(name, text)
