"""A TensorFlow session program on tensord: it fits a line, with its gradients left in the daemon.

tensord --grpc 127.0.0.1:2222 &
python3 tensorflow_session.py grpc://127.0.0.1:2222
tensorctl show line/weights
"""

import sys

import numpy as np
import tensorflow.compat.v1 as tf


def main(target: str) -> None:
    tf.disable_eager_execution()

    # A variable in a container is shared, as "line/weights", and outlives this program.
    with tf.container("line"):
        weights = tf.Variable([0.0, 0.0], name="weights")
    x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    loss = tf.losses.mean_squared_error(y, weights[0] * x + weights[1])
    compute = tf.get_session_handle(tf.gradients(loss, weights)[0])

    gradient = tf.placeholder(tf.float32, [2])
    apply = tf.train.GradientDescentOptimizer(0.5).apply_gradients([(gradient, weights)])

    points = np.linspace(-1, 1, 50)
    with tf.Session(target) as session:  # the only line that knows of tensord
        session.run(weights.initializer)
        for _ in range(100):
            handle = session.run(compute, {x: points, y: 3 * points - 2})
            session.run(apply, {gradient: handle})  # sends a string, not the gradient
        slope, intercept = session.run(weights)
    print(f"slope {slope:.3f}, intercept {intercept:.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} grpc://HOST:PORT")
    main(sys.argv[1])
