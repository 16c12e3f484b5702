"""Hashing strings."""

import numpy as np

from tests.tensorflow.case import op


def cases():
    random = np.random.default_rng(0)
    every_length = np.array([random.bytes(size) for size in [*range(260), 5000]], object)
    for strings in (every_length, every_length[:6].reshape(2, 3), every_length[:0], "word"):
        for buckets in (1, 1000, 2**63 - 1):
            yield op("StringToHashBucketFast", input=strings, num_buckets=buckets)
