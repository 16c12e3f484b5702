"""tf.losses and tf.metrics, which check the shapes of their weights with set operations."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, error_of


@compared()
def test_weights_are_applied_and_checked(session):
    labels, guesses, weights = (tf.placeholder(tf.float32) for _ in range(3))
    feeds = {labels: [[1, 2], [3, 4]], guesses: [[1, 0], [3, 4]], weights: [[1], [3]]}
    loss = tf.losses.mean_squared_error(labels, guesses, weights)
    metrics = [tf.metrics.accuracy(labels, guesses, weights), tf.metrics.mean(guesses, weights)]
    session.run(tf.local_variables_initializer())
    for _ in range(2):
        yield session.run([loss, [update for _, update in metrics]], feeds)
    yield error_of(session.run, loss, feeds | {weights: [[1], [2], [3]]})
