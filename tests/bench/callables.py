"""TensorFlow's quickest way to run a small graph from Python."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions


def make_session() -> Any:
    """It runs ops on the caller's thread, which saves waking another."""
    tf.compat.v1.disable_eager_execution()
    return tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1))


def make_callable(
    session: Any,
    feeds: Sequence[Any] = (),
    fetches: Sequence[Any] = (),
    targets: Sequence[Any] = (),
) -> Any:
    """Session.make_callable falls back to Session.run when there are feeds; this does not."""
    options = CallableOptions(
        feed=[tensor.name for tensor in feeds],
        fetch=[tensor.name for tensor in fetches],
        target=[op.name for op in targets],
    )
    return session._make_callable_from_options(options)
