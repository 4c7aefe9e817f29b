"""`torch_matrix.clean` and `torch_matrix.list_cache`."""

from torch_matrix.cleaning import CacheListing, CleanResult, listing, remove_all, remove_unused
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.settings import load_settings


def clean(
    *,
    unused: float | None = None,
    keep_downloads: bool = False,
    all_images: bool = False,
    dry_run: bool = False,
) -> CleanResult:
    """Remove the environments, images and downloads that matrix made, less those in use.

    With `unused`, remove only what has not been used for so many days.
    """
    settings = load_settings()
    if unused is not None and not unused >= 0:
        raise InputError(f"--unused cannot be {unused:g}", "Give a number of days, from 0 up.")
    if unused is not None and all_images:
        raise InputError(
            "--all-images cannot go with --unused", "Only its own cache knows an image's last use."
        )
    try:
        if unused is None:
            return remove_all(settings, keep_downloads, all_images, dry_run)
        return remove_unused(settings, unused, keep_downloads, dry_run)
    except OSError as error:
        raise MatrixError(f"could not clean {settings.cache_dir}: {error}") from None


def list_cache() -> CacheListing:
    """Return what the cache holds, with sizes and times of last use, as `clean --list` does."""
    return listing(load_settings())
