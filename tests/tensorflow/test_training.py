"""Variables, gradients and optimizers, as programs that train use them."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import compared, error_of, initialize

OPTIMIZERS = {
    "sgd": lambda: tf.train.GradientDescentOptimizer(0.1),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9),
    "nesterov": lambda: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "rmsprop": lambda: tf.train.RMSPropOptimizer(0.01, momentum=0.5),
    "centered_rmsprop": lambda: tf.train.RMSPropOptimizer(0.01, centered=True),
    "adam": lambda: tf.train.AdamOptimizer(0.01),
}


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


class Network:
    """Two layers that classify, with variables in the current scope."""

    def __init__(self, seed=0):
        self.x, self.labels = (
            tf.placeholder(tf.float32, [None, 6]),
            tf.placeholder(tf.int64, [None]),
        )
        shapes = {"w1": (6, 9), "b1": (9,), "w2": (9, 4)}
        self.variables = [
            tf.get_variable(name, initializer=numbers(*shape, seed=seed))
            for name, shape in shapes.items()
        ]
        w1, b1, w2 = self.variables
        self.logits = tf.matmul(tf.tanh(tf.nn.xw_plus_b(self.x, w1, b1)), w2)
        self.loss = tf.losses.sparse_softmax_cross_entropy(self.labels, self.logits)

    def batch(self, step):
        return {self.x: numbers(5, 6, seed=step), self.labels: (np.arange(5) * 3 + step) % 4}


@pytest.mark.parametrize("name", OPTIMIZERS)
@compared()
def test_an_optimizer_takes_the_same_dense_steps(session, name):
    network = Network()
    train = OPTIMIZERS[name]().minimize(network.loss, tf.train.get_or_create_global_step())
    initialize(session)
    for step in range(5):
        yield session.run([train, network.loss], network.batch(step))
    yield session.run(tf.global_variables())


@pytest.mark.parametrize("name", OPTIMIZERS)
@compared()
def test_an_optimizer_takes_the_same_sparse_steps(session, name):
    table, ids = tf.Variable(numbers(11, 5)), tf.placeholder(tf.int32, [None, 2])
    loss = tf.reduce_sum(tf.square(tf.nn.embedding_lookup(table, ids) - 0.5))
    train = OPTIMIZERS[name]().minimize(loss)
    initialize(session)
    for batch in ([[0, 3], [3, 3]], [[10, 1]], np.zeros((0, 2)), [[3, 4], [0, 9], [4, 1]]):
        yield session.run([train, loss], {ids: batch})
    yield error_of(session.run, train, {ids: [[0, 11]]})
    yield session.run(table)


@pytest.mark.parametrize("strategy", ["mod", "div"])
@compared()
def test_a_table_in_several_parts_is_looked_up_and_trained(session, strategy):
    parts = [tf.Variable(numbers(rows, 3, seed=seed)) for seed, rows in enumerate((4, 3, 3))]
    rows = tf.nn.embedding_lookup(parts, [[9, 0], [4, 4], [7, 2]], strategy, max_norm=1.0)
    train = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(rows * numbers(3, 2, 3)))
    initialize(session)
    for _ in range(3):
        session.run(train)
        yield session.run([rows, parts])


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@compared()
def test_bags_of_embeddings_are_combined_and_trained(session, combiner):
    table = tf.Variable(numbers(7, 3))
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0], [2, 0]], np.int64([6, 1, 1, 3]), [3, 2])
    bags = tf.nn.embedding_lookup_sparse(table, ids, None, combiner=combiner)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.nn.l2_loss(bags))
    initialize(session)
    session.run(train)
    yield session.run([bags, table])


@pytest.mark.parametrize("carrier", ["values", "handles"])
@compared()
def test_gradients_are_computed_in_one_run_and_applied_in_another(session, carrier):
    network, optimizer = Network(), tf.train.AdamOptimizer(0.01)
    gradients = [gradient for gradient, _ in optimizer.compute_gradients(network.loss)]
    holders = [tf.placeholder(tf.float32, variable.shape) for variable in network.variables]
    apply = optimizer.apply_gradients(zip(holders, network.variables, strict=True))
    if carrier == "handles":
        gradients = [tf.get_session_handle(gradient) for gradient in gradients]
    initialize(session)
    # Every gradient is taken before any is applied, so later ones are stale, as a worker's are.
    for carried in [session.run(gradients, network.batch(step)) for step in range(4)]:
        session.run(apply, dict(zip(holders, carried, strict=True)))
        yield session.run(network.variables)


@compared()
def test_gradients_are_taken_of_inputs_and_of_gradients(session):
    x, weights = tf.placeholder(tf.float32), tf.Variable(numbers(6, 3))
    y = tf.reduce_sum(tf.sigmoid(tf.matmul(x, weights)) * tf.stop_gradient(x[:, :3]))
    first = tf.gradients(y, [x, weights])
    second = tf.gradients(tf.nn.l2_loss(first[0]), [x, weights])
    initialize(session)
    yield session.run([first, second], {x: numbers(4, 6)})


@pytest.mark.parametrize("limit", [0.05, 100.0])
@compared()
def test_dense_and_sparse_gradients_are_clipped_by_their_global_norm(session, limit):
    network, table = Network(), tf.Variable(numbers(5, 2))
    variables = [*network.variables, table]
    loss = network.loss + tf.nn.l2_loss(tf.gather(table, [1, 4, 1]))
    clipped, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), limit)
    train = tf.train.GradientDescentOptimizer(0.5).apply_gradients(
        zip(clipped, variables, strict=True)
    )
    initialize(session)
    for step in range(3):
        yield session.run([train, norm], network.batch(step))
    yield session.run(variables)


@compared()
def test_two_models_share_variables(session):
    with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
        learner, actor = Network(), Network()
    train = tf.train.GradientDescentOptimizer(0.5).minimize(learner.loss)
    initialize(session)
    for step in range(3):
        session.run(train, learner.batch(step))
        yield session.run(actor.logits, actor.batch(9))


@compared()
def test_a_copy_of_a_model_stays_as_it_was_copied(session):
    with tf.variable_scope("online"):
        online = Network()
    with tf.variable_scope("target"):
        target = Network(seed=1)
    copy = tf.group(*map(tf.assign, target.variables, online.variables))
    train = tf.train.GradientDescentOptimizer(0.5).minimize(online.loss)
    initialize(session)
    for step in range(4):
        if step % 2:
            session.run(copy)
        session.run(train, online.batch(step))
        yield session.run([online.variables, target.variables])


@compared()
def test_a_copy_under_a_control_dependency_sees_the_update(session):
    a, b = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0])
    for update in (
        a.assign_add([10.0, 10.0]),
        tf.train.GradientDescentOptimizer(0.25).minimize(tf.nn.l2_loss(a)),
        tf.scatter_add(a, [1], [100.0]),
    ):
        with tf.control_dependencies([update]):
            copy = b.assign(a)
        initialize(session)
        for _ in range(2):
            session.run(copy)
            yield session.run([a, b])


@compared()
def test_a_chain_of_control_dependencies_orders_updates_and_reads(session):
    variable = tf.Variable(1)
    with tf.control_dependencies([variable.assign_add(2)]):
        before = variable.read_value() * 1
    with tf.control_dependencies([before]), tf.control_dependencies([variable.assign(before * 5)]):
        after = variable.read_value()
    initialize(session)
    for _ in range(3):
        yield session.run([before, after])


@compared()
def test_a_moving_average_follows_the_step_that_it_depends_on(session):
    network, average = Network(), tf.train.ExponentialMovingAverage(0.5)
    with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.5).minimize(network.loss)]):
        train = average.apply(network.variables)
    # The averages start from initialized_value(), which needs `If` in the resource style.
    for variable in network.variables:
        session.run(variable.initializer)
        session.run(average.average(variable).assign(variable))
    for step in range(3):
        session.run(train, network.batch(step))
    yield session.run([average.average(variable) for variable in network.variables])


@pytest.mark.parametrize("style", ["ref"], indirect=True)
@compared()
def test_a_variable_starts_from_the_initialized_value_of_another(session):
    first = tf.Variable(tf.random_uniform([3], seed=4))
    second = tf.Variable(first.initialized_value() * 2)
    third = tf.Variable(second + first)
    session.run(third.initializer)
    yield session.run(third)
    session.run(first.assign([1.0, 2.0, 3.0]))
    session.run(second.initializer)
    yield session.run([first, second])


@pytest.mark.parametrize("style", ["ref"], indirect=True)
@compared()
def test_only_the_chosen_branch_updates_a_variable(session):
    variable, pred = tf.Variable(1.0), tf.placeholder(tf.bool)
    update = tf.cond(pred, lambda: variable.assign_add(1.0), lambda: variable.assign(-5.0))
    initialize(session)
    for choice in (True, False, True):
        yield session.run(update, {pred: choice}), session.run(variable)


@compared()
def test_a_variable_has_no_value_until_it_is_initialized(session):
    variables = [tf.Variable(1.0, name="first"), tf.Variable([2], name="second")]
    report = tf.report_uninitialized_variables()
    yield error_of(session.run, variables[0] + 1)
    for variable in variables:
        yield session.run([tf.is_variable_initialized(variable), report])
        session.run(variable.initializer)
    yield session.run([variables, report])
    variables[0].load(7.0, session)
    yield session.run(variables)


@compared()
def test_rows_and_elements_of_a_variable_are_updated(session):
    variable = tf.Variable(numbers(5, 3))
    initialize(session)
    for scatter in (
        tf.scatter_update,
        tf.scatter_add,
        tf.scatter_sub,
        tf.scatter_mul,
        tf.scatter_div,
        tf.scatter_min,
        tf.scatter_max,
    ):
        yield session.run(scatter(variable, [4, 1], numbers(2, 3) + 2))
    for scatter in (tf.scatter_nd_update, tf.scatter_nd_add, tf.scatter_nd_sub):
        yield session.run(scatter(variable, [[0, 2], [3, 1]], [1.5, -2.5]))
    yield session.run(variable[1:3, ::2].assign(numbers(2, 2)))
    yield session.run([tf.gather(variable, [2, 2]), tf.gather_nd(variable, [[4, 0]])])


@pytest.mark.parametrize(
    "name",
    [
        "absolute_difference",
        "mean_squared_error",
        "huber_loss",
        "hinge_loss",
        "log_loss",
        "sigmoid_cross_entropy",
        "softmax_cross_entropy",
        "mean_pairwise_squared_error",
    ],
)
@compared()
def test_a_loss_with_a_scalar_weight_has_the_same_value_and_gradient(session, name):
    labels, variable = tf.placeholder(tf.float32, [None, 4]), tf.Variable(numbers(3, 4))
    predictions = tf.sigmoid(variable)
    losses = [getattr(tf.losses, name)(labels, predictions, weight) for weight in (1.0, 0.3, 0.0)]
    total = tf.losses.get_total_loss()
    initialize(session)
    yield session.run([losses, total, tf.gradients(total, variable)], {labels: np.eye(4)[:3]})


@compared()
def test_seeded_initializers_give_tensorflows_numbers(session):
    tf.set_random_seed(7)
    initializers = (
        None,
        tf.random_uniform_initializer(-2, 2),
        tf.random_normal_initializer(1, 0.5),
        tf.truncated_normal_initializer(seed=3),
        tf.glorot_normal_initializer(),
        tf.variance_scaling_initializer(),
        tf.constant_initializer(0.5),
        tf.zeros_initializer(),
    )
    for index, initializer in enumerate(initializers):
        tf.get_variable(f"v{index}", (13, 7), initializer=initializer)
    for _ in range(2):
        initialize(session)
        yield session.run(tf.global_variables())


@compared()
def test_a_seeded_op_goes_on_with_its_sequence_in_other_runs_and_a_longer_graph(session):
    noise = tf.random_uniform([5], seed=1)
    yield session.run(noise)
    yield session.run([noise + 1, tf.nn.dropout(tf.ones([9]), rate=0.4, seed=2)])
    yield session.run([noise, tf.random_shuffle(tf.range(9), seed=3)])
