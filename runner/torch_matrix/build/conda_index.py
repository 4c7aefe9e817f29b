"""A program that prints the address and the digest of a channel's newest micromamba.

It reads its question from standard input, since a channel's address may hold credentials.
"""

import asyncio
import json
import os
import sys

import rattler


async def newest_micromamba(channel: str, target: str, cache: str) -> list[str]:
    gateway = rattler.Gateway(cache_dir=cache)  # type: ignore[arg-type]
    found = await gateway.query([channel], [target], ["micromamba 2.*"], recursive=False)  # type: ignore[list-item]
    records = [r for source in found for r in source if r.file_name.endswith(".tar.bz2")]
    if not records:
        raise LookupError("its index lists no micromamba")
    record = max(records, key=lambda record: (record.version, record.build_number))
    return [record.url, record.sha256.hex() if record.sha256 else ""]


if __name__ == "__main__":
    *question, timeout = json.load(sys.stdin)
    status = 0
    try:
        answer = json.dumps(asyncio.run(asyncio.wait_for(newest_micromamba(*question), timeout)))
    except Exception as error:  # rattler's errors have no common base.
        answer, status = str(error) or "timed out", 1
    print(answer, flush=True)
    os._exit(status)  # rattler's threads can crash a Python that is shutting down.
