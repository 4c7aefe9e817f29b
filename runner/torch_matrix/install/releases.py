"""Asks the package indexes which releases a package has."""

from torch_matrix.build.index_pages import ReleaseFile, read_page
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings

_DEFAULT_INDEX = "https://pypi.org/simple"


def release_files(name: str, env: Environment, settings: Settings) -> list[ReleaseFile]:
    """Return the files of a package, by its canonical name, from all the environment's sources."""
    indexes = [*settings.extra_indexes, *env.packages.indexes, settings.index or _DEFAULT_INDEX]
    pages = [f"{index.rstrip('/')}/{name}/" for index in indexes]
    pages += [*settings.find_links, *env.packages.links]
    return [file for page in pages for file in read_page(page, settings) if file.package == name]
