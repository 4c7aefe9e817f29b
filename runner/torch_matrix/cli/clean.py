"""`matrix clean`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.errors import InputError
from torch_matrix.util.files import show_size
from torch_matrix.util.text import counted

if TYPE_CHECKING:
    from torch_matrix.cleaning import CacheItem, CacheListing, CleanResult

#: Smaller wheels, layers and the like share one line.
_OWN_LINE = 20 << 20


def clean(
    unused: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Remove only what has not been used for so long."),
    ] = None,
    list_: Annotated[
        bool, typer.Option("--list", help="Show sizes and last uses, and remove nothing.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    keep_downloads: Annotated[
        bool, typer.Option("--keep-downloads", help="Keep wheels, so that rebuilding is quick.")
    ] = False,
    all_images: Annotated[
        bool, typer.Option("--all-images", help="Also remove the images of other caches.")
    ] = False,
    verbose: shared.Verbose = False,
) -> None:
    """Remove the images, environments and downloads that matrix made. Results stay."""
    if list_ and unused is not None:
        raise InputError("--list shows everything", "To see what --unused removes, give --dry-run.")
    if list_:
        _print_listing(torch_matrix.list_cache())
        return
    result = torch_matrix.clean(
        unused=unused, keep_downloads=keep_downloads, all_images=all_images, dry_run=dry_run
    )
    _print_result(result, dry_run)


def _print_listing(listing: "CacheListing") -> None:
    large, small = _large_and_small(listing.items)
    print(f"{'Size':>10}  {'Last use':<12} {'Kind':<12} Name")
    for item in large:
        print(f"{show_size(item.size):>10}  {_last_use(item):<12} {item.kind:<12} {item.name}")
    if small:
        print(f"{_size_of(small):>10}  {'':<25} {counted(len(small), 'smaller part')}")
    budget = "unlimited" if listing.budget == math.inf else show_size(listing.budget)
    print(f"\n{show_size(listing.size)} in all for {listing.folder}. The budget is {budget}.")


def _print_result(result: "CleanResult", dry_run: bool) -> None:
    verb = "Would remove" if dry_run else "Removed"
    large, small = _large_and_small(result.removed)
    for item in large:
        size = show_size(item.size)
        print(f"{verb} the {item.kind} {item.name} ({size}, used {_last_use(item)})")
    if small:
        print(f"{verb} {counted(len(small), 'smaller part')} ({_size_of(small)})")
    for item in _large_and_small(result.kept)[0]:
        print(f"Kept the {item.kind} {item.name}: it is in use")
    for note in result.notes:
        print(note)
    if result.removed:
        print(f"That {'would free' if dry_run else 'freed'} {show_size(result.freed)}.")
    elif not result.notes:
        print("Nothing to remove.")


def _large_and_small(items: Sequence["CacheItem"]) -> tuple[list["CacheItem"], list["CacheItem"]]:
    large = [i for i in items if i.size >= _OWN_LINE or i.kind in ("environment", "image")]
    return large, [item for item in items if item not in large]


def _size_of(items: Sequence["CacheItem"]) -> str:
    return show_size(sum(item.size for item in items))


def _last_use(item: "CacheItem") -> str:
    from torch_matrix.model.result import show_age

    return "in use" if item.in_use else f"{show_age(item.last_used.isoformat())} ago"
