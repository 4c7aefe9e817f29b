"""The source of a package that builds with nothing from an index."""

_BACKEND = """
import zipfile
{code}

def build_wheel(folder, *arguments, **keys):
    name, info = "{name}-1.0-py3-none-any.whl", "{name}-1.0.dist-info"
    with zipfile.ZipFile(folder + "/" + name, "w") as wheel:
        wheel.writestr("{name}.py", "")
        wheel.writestr(info + "/METADATA", "Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "/RECORD", "")
    return name
"""


def source_of(name, code="", is_static=True):
    """Its backend runs `code` first. Unless it `is_static`, only a build tells what it requires."""
    settings = "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n"
    if is_static:
        settings += f"[project]\nname = '{name}'\nversion = '1.0'\n"
    return {"pyproject.toml": settings, "own.py": _BACKEND.format(name=name, code=code)}
