"""Building and matching strings."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import SHAPES, values

TEXTS = [b"", b"a", b"ab", b"aab", b"a.b", b"a\nb", "aéb".encode(), b"a\xffb", b"s3://x/y", b"s3:/"]


def cases():
    for shape in SHAPES:
        parts = [values(tf.string, shape), "-", values(tf.string, shape)]
        yield op("StringJoin", inputs=parts)
        yield op("StringJoin", inputs=parts[1:], separator=", ")
    yield op("StringJoin", inputs=[["a"], ["b", "c"]]).fails()

    for shard, count in [(0, 1), (12, 123456), (-(2**31), -(2**31))]:
        yield op("ShardedFilename", basename="a/b", shard=shard, num_shards=count)
    yield op("ShardedFilename", basename=["a", "b"], shard=0, num_shards=1).fails()

    for pattern in ["", "^s3://.*", "a.b", r"a\.b", "a+b$", "a?a?b?", "a*.*b"]:
        yield op("StaticRegexFullMatch", input=TEXTS, pattern=pattern)
