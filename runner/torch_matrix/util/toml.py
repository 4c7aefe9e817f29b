"""The standard library's TOML reader, which Python 3.10 has only as a package."""

import sys

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["tomllib"]
