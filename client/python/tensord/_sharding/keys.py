"""Which shard has a key. Stored shards depend on this, so it can never change."""

from __future__ import annotations

import zlib

import numpy as np

from tensord._memory import Array

# With so few, a shard's number fits 16 bits, which NumPy sorts in linear time.
MOST_SHARDS = 1 << 16


def _as_numbers(keys: Array) -> Array:
    if keys.dtype.kind == "i":
        return keys.astype(np.int64).view(np.uint64)
    encoded = (key.encode() if isinstance(key, str) else key for key in keys.tolist())
    return np.fromiter(map(zlib.crc32, encoded), np.uint64, len(keys))


def shards_of(keys: Array, shard_count: int) -> Array:
    """For a vector. SplitMix64's finaliser spreads even keys that are multiples of the count."""
    bits = _as_numbers(keys)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (bits % np.uint64(shard_count)).astype(np.uint16)


def split(keys: Array, shard_count: int) -> dict[int, Array]:
    """For each shard that has some of the keys, their positions.

    These ascend, so that the last of a repeated key's values stays the last.
    """
    shards = shards_of(keys, shard_count)
    order = np.argsort(shards, kind="stable")
    counts = np.bincount(shards).tolist()
    ends = np.cumsum(counts).tolist()
    return {
        shard: order[end - count : end]
        for shard, (count, end) in enumerate(zip(counts, ends, strict=True))
        if count
    }
