"""`matrix clean`."""

from typing import Annotated

import typer

from torch_matrix.cli import options as shared


def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    keep_downloads: Annotated[
        bool, typer.Option("--keep-downloads", help="Keep wheels, so that rebuilding is quick.")
    ] = False,
    verbose: shared.Verbose = False,
) -> None:
    """Remove the images, environments and downloads that matrix made. Results stay."""
    from torch_matrix.clean import clean_cache, clean_engine
    from torch_matrix.settings import load_settings

    found = False
    for removals in (clean_engine(dry_run), clean_cache(load_settings(), keep_downloads, dry_run)):
        for removal in removals:
            found = True
            print(removal)
    if not found:
        print("Nothing to remove.")
