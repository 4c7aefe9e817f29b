"""Splits a matrix over CI jobs.

The split depends only on the order of environments and cases in the file, never on the machine,
so every job agrees on it. An environment is split only when there are more shards than
environments, since each shard that has a part of it must build it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from torch_matrix.errors import InputError


@dataclass(frozen=True)
class Shard:
    #: From 1.
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard {text}: not a shard", "Write I/N, with I from 1 to N.")
        return cls(int(match[1]), int(match[2]))

    def part(self, env: int, envs: int, cases: int) -> slice:
        """Return this shard's share of the `cases` of environment number `env`, out of `envs`."""
        mine = self.number - 1
        if self.count <= envs:
            return slice(None) if env * self.count // envs == mine else slice(0)
        if mine % envs != env:
            return slice(0)
        return slice(mine // envs, cases, len(range(env, self.count, envs)))


def missing_shards(present: Iterable[str]) -> list[str]:
    """Return a warning, unless these shards make up a whole matrix."""
    shards = set(map(Shard.parse, present))
    gaps = [
        [f"{n}/{count}" for n in range(1, count + 1) if Shard(n, count) not in shards]
        for count in sorted({shard.count for shard in shards})
    ]
    fewest = min(gaps, key=len, default=[])
    more = " and more" if len(fewest) > 10 else ""
    return [f"The cells of shard {', '.join(fewest[:10])}{more} are missing."] if fewest else []
