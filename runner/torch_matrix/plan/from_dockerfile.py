"""Checks the `target`, `args` and `context` of a Dockerfile before anything is built."""

import os
from collections.abc import Iterator

from torch_matrix.model.environment import FromFile
from torch_matrix.spec.declared.dockerfile import Dockerfile
from torch_matrix.spec.document import KeyPath, suggest
from torch_matrix.spec.matrix_file import Spec


def check_dockerfile(
    spec: Spec, key_path: KeyPath, file: FromFile, dockerfile: Dockerfile
) -> Iterator[str]:
    """Raise for a stage or an argument that the file lacks, and yield notes on likely mistakes."""
    if dockerfile.stage(file.target) is None:
        stages = [stage.name for stage in dockerfile.stages if stage.name]
        message = f"{file.name} has no stage {file.target!r}"
        raise spec.document.error((*key_path, "target"), message, suggest(file.target, stages))
    for name in file.args:
        if not dockerfile.takes(name):  # The engine would build without it, and say little.
            remedy = f"It has {', '.join(dockerfile.arguments) or 'none'}."
            message = f"{file.name} has no ARG {name}"
            raise spec.document.error((*key_path, "args", name), message, remedy)
    if not file.target and (better := dockerfile.better_target()):
        yield f"The last stage of {file.name} seems to have no Python. Give `target: {better}`."
    if unset := dockerfile.unset_arguments(file.args):
        yield f"{file.name} has no default for ARG {', '.join(unset)}. Give values under `args`."
    if missing := dockerfile.missing_sources(file.context):
        nearest = dockerfile.context_within(file.path, spec.folder)
        has_them = not dockerfile.missing_sources(nearest)
        advice = f" Give `context: {os.path.relpath(nearest, spec.folder)}`." if has_them else ""
        yield f"{file.name} copies {missing[0]}, which is not in its context.{advice}"
