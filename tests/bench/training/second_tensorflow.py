"""The second network in an in-process TensorFlow session."""

import sys

import numpy as np
import tensorflow as tf

from tests.bench.callables import make_callable
from tests.bench.training import second, step

v1 = tf.compat.v1


def main(ops_at_once: int, batch_size: int) -> None:
    v1.disable_eager_execution()
    features = v1.placeholder(tf.float32, [batch_size, second.SIZES[0]])
    classes = v1.placeholder(tf.int64, [batch_size])
    x = features
    for (w, b), activation in zip(second.make_layers(), (*second.ACTIVATIONS, None), strict=True):
        x = tf.nn.bias_add(tf.matmul(x, v1.Variable(w)), v1.Variable(b))
        x = getattr(tf.nn, activation)(x) if activation else x
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(classes, x))
    training = v1.train.MomentumOptimizer(second.LEARNING_RATE, second.MOMENTUM).minimize(loss)

    session = v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=ops_at_once))
    session.run(v1.global_variables_initializer())
    train = make_callable(session, [features, classes], [loss], [training])
    batches = second.make_batches(batch_size, np.array)
    step.serve(tf.__version__, batches, lambda batch: float(train(*batch)[0]))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
