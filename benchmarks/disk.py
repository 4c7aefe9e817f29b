"""Disk for two releases with the same NVIDIA packages: matrix against a plain Dockerfile for each.

    python benchmarks/disk.py 2.1.1 2.1.2

The plain Dockerfile starts from the same Python image and installs torch in one step. Sizes are
what the engine reports for the layers above that image, each distinct layer counted once.
"""

import io
import sys

from torch_matrix import catalog
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

PLAIN = """\
FROM {base}
RUN SSL_CERT_FILE=/opt/tools/bin/ca.pem uv pip install --no-cache {requirements} \\
 && python -c 'import torch'
"""


def layers(api, image):
    """Size by id, for the steps above the Python image; and that image's tag."""
    sizes = {}
    for step in api.history(image):
        if tags := [tag for tag in step["Tags"] or [] if tag.startswith("torch-matrix:python")]:
            return sizes, tags[0]
        sizes[step["Id"]] = step["Size"]
    sys.exit(f"{image} is not built on a Python image of matrix")


def main():
    settings, engine = load_settings(), Engine()
    backend, ours, plain = DockerBackend(engine, settings), {}, 0
    for release in sys.argv[1:] or ["2.1.1", "2.1.2"]:
        env = environment_for(release, "docker", catalog.load())
        if not backend.is_built(env):
            backend.build(env, lambda _: None, Cancel())
        sizes, base = layers(engine.api, backend.images.tag(env))
        ours |= sizes
        requirements = " ".join(f"'{text}'" for text in catalog.pip_requirements(env.build))
        text = PLAIN.format(base=base, requirements=requirements)
        options = {"tag": "matrix-benchmark-plain", "network_mode": settings.build_network or None}
        for event in engine.api.build(
            fileobj=io.BytesIO(text.encode()), rm=True, decode=True, **options
        ):
            if "error" in event:
                sys.exit(event["error"])
        plain += sum(layers(engine.api, options["tag"])[0].values())
        engine.api.remove_image(options["tag"])
    print(f"matrix: {sum(ours.values()) / 1e9:.2f} GB\nplain Dockerfiles: {plain / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
