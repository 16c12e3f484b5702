"""What the tests of datasets share."""

import tensorflow.compat.v1 as tf

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE


def plain(function):
    """Spares a function AutoGraph, which takes far longer than running it."""
    return tf.autograph.experimental.do_not_convert(function)


def outcome(session, fetches, feeds=None):
    try:
        return session.run(fetches, feeds)
    except tf.OpError as error:
        return error


def drain(session, element, most=200):
    """Each result or error, up to the end or `most` of them."""
    results = []
    while len(results) < most and not (
        results and isinstance(results[-1], tf.errors.OutOfRangeError)
    ):
        results.append(outcome(session, element))
    return results


def started(session, dataset, **keywords):
    """The next element of a new iterator."""
    iterator = tf.data.make_initializable_iterator(dataset, **keywords)
    session.run(iterator.initializer)
    return iterator.get_next()


def raw(op, spec, *inputs, **keywords):
    """A dataset from an op that Python's own methods never emit, or only inside a function."""
    if inputs:
        leaves = tf.nest.flatten(spec)
        keywords["input_dataset"] = tf.data.experimental.to_variant(*inputs)
        keywords["output_types"] = [leaf.dtype for leaf in leaves]
        keywords["output_shapes"] = [leaf.shape for leaf in leaves]
    return tf.data.experimental.from_variant(getattr(tf.raw_ops, op)(**keywords), spec)
