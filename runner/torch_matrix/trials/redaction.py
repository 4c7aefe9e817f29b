"""Hides secrets in what an attempt printed and wrote."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from torch_matrix.agent.protocol import Done

_LARGEST_TEXT = 16 << 20


def with_secrets_hidden(done: Done, hide: Callable[[str], str]) -> Done:
    """Hide secrets in every text of a reply. This must come before any of them is cut."""
    notes, seen = done.notes, done.seen
    notes = notes._replace(
        wrong=notes.wrong and hide(notes.wrong),
        skip=notes.skip and hide(notes.skip),
        stage=notes.stage and hide(notes.stage),
        values={hide(name): number for name, number in notes.values.items()},
        series={hide(name): points for name, points in notes.series.items()},
        bad_losses=[loss._replace(name=hide(loss.name)) for loss in notes.bad_losses],
    )
    tests = seen.tests and [
        test._replace(id=hide(test.id), message=hide(test.message), retried=hide(test.retried))
        for test in seen.tests
    ]
    errors = [error._replace(text=hide(error.text)) for error in seen.errors]
    warned = [warning._replace(message=hide(warning.message)) for warning in seen.deprecations]
    seen = seen._replace(deprecations=warned)
    seen = seen._replace(errors=errors, tests=tests, exit_text=hide(seen.exit_text))
    return done._replace(log=hide(done.log), notes=notes, seen=seen)


def hide_secrets_in(files: Iterable[str], hide: Callable[[str], str]) -> None:
    """Rewrite the text files that hold a secret, such as a script's dump of its arguments."""
    for file in map(Path, files):
        with suppress(UnicodeDecodeError):
            text = file.read_bytes().decode() if file.stat().st_size <= _LARGEST_TEXT else ""
            if "\0" not in text and (hidden := hide(text)) != text:
                file.unlink()
                file.write_bytes(hidden.encode())
