"""The planner's fusions of products, on the graphs that TensorFlow makes for training."""

import re

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, connect, initialize
from tests.tensorflow.test_training import numbers

INPUTS, HIDDEN, CLASSES = 170, 231, 5  # the first layer is large enough for writes to be put off


class Training:
    def __init__(self):
        self.x = tf.placeholder(tf.float32, [None, INPUTS])
        shapes = [(INPUTS, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
        self.parameters = w1, b1, w2, b2 = [tf.Variable(numbers(*shape) / 8) for shape in shapes]
        hidden = tf.nn.elu(tf.nn.bias_add(tf.matmul(self.x, w1), b1))
        loss = tf.reduce_mean(tf.square(tf.tanh(tf.matmul(hidden, w2) + b2)))

        self.sums = [tf.Variable(tf.zeros(shape)) for shape in shapes]
        gradients = zip(self.sums, tf.gradients(loss, self.parameters), strict=True)
        self.clear = tf.group([x.assign(tf.zeros(x.shape), read_value=False) for x in self.sums])
        self.add = tf.group([x.assign_add(term, read_value=False) for x, term in gradients])
        pairs = zip(self.sums, self.parameters, strict=True)
        self.apply = tf.train.AdagradOptimizer(0.1).apply_gradients(pairs)
        self.minimize = tf.train.MomentumOptimizer(0.1, 0.9).minimize(
            loss, var_list=self.parameters
        )


@compared()
def test_fused_training_matches_tensorflow(session):
    model = Training()
    initialize(session)
    for step in range(2):
        session.run(model.clear)
        for batch in range(3):
            session.run(model.add, {model.x: numbers(4, INPUTS, seed=3 * step + batch)})
        session.run(model.apply)
        session.run(model.minimize, {model.x: numbers(7, INPUTS, seed=step)})
        yield session.run([model.parameters, model.sums])


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("clear", {"_Clear"}),
        ("add", {"_MatMulBiasAdd", "_MatMulAdd", "_AddFactors"}),
        ("apply", {"_ReadFactors", "_FactoredApplyAdagrad"}),
        ("minimize", {"_FactoredApplyMomentum"}),
    ],
)
def test_the_fusions_apply_to_tensorflows_graphs(daemon, style, target, expected):
    model = Training()
    options, metadata = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
    with connect(daemon) as session:
        initialize(session)
        session.run(getattr(model, target), {model.x: numbers(4, INPUTS)}, options, metadata)
    steps = [step for each in metadata.step_stats.dev_stats for step in each.node_stats]
    ops = {re.search(r" = (\w+)", step.timeline_label)[1].replace("Resource", "") for step in steps}
    assert expected <= ops
    assert not ops & {"Elu", "Tanh", "ApplyAdagrad"}
