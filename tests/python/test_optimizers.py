"""Optimizers and clipping, against their formulas in NumPy."""

import numpy as np
import pytest
import tensord
from numpy.testing import assert_allclose
from tensord import optimizers

RATE = 0.1


def sgd(slope, state, step):
    return RATE * slope


def momentum(slope, state, step):
    state["velocity"] = 0.9 * state.get("velocity", 0) + slope
    return RATE * state["velocity"]


def nesterov(slope, state, step):
    return RATE * slope + 0.9 * momentum(slope, state, step)


def adagrad(slope, state, step):
    state["squares"] = state.get("squares", 0.1) + slope**2
    return RATE * slope / np.sqrt(state["squares"])


def rmsprop(slope, state, step):
    state["squares"] = 0.9 * state.get("squares", 1) + 0.1 * slope**2
    return RATE * slope / np.sqrt(state["squares"] + 1e-10)


def adam(slope, state, step):
    state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * slope
    state["squares"] = 0.999 * state.get("squares", 0) + 0.001 * slope**2
    rate = RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    return rate * state["mean"] / (np.sqrt(state["squares"]) + 1e-8)


OPTIMIZERS = {
    sgd: optimizers.SGD,
    momentum: optimizers.Momentum,
    nesterov: lambda rate: optimizers.Momentum(rate, nesterov=True),
    adagrad: optimizers.Adagrad,
    rmsprop: optimizers.RMSProp,
    adam: optimizers.Adam,
}


@pytest.mark.parametrize("formula", OPTIMIZERS)
def test_an_optimizer_follows_its_formula(session, formula):
    g, state = tensord.Graph(), {}
    expected = np.array([1.0, -2.0])
    a, b = map(g.variable, expected)
    rate = g.placeholder("float64")
    train = OPTIMIZERS[formula](rate if formula is sgd else RATE).minimize(a * b + a * a)
    session.run(g.initializer())
    for step in range(1, 6):
        slope = np.array([expected[1] + 2 * expected[0], expected[0]])
        expected = expected - formula(slope, state, step)
        session.run(train, {rate: RATE})
        assert_allclose(session.run([a, b]), expected, rtol=1e-10)


def test_clipping_bounds_values_and_norms(session):
    g = tensord.Graph()
    x, y, zero = g.constant([3.0, -4.0]), g.constant(12.0, "float64"), g.constant([0.0])
    assert_allclose(session.run(optimizers.clip_by_value(x, -1, 2)), [2, -1])
    assert_allclose(session.run(optimizers.clip_by_norm(x, 2.5)), [1.5, -2])
    assert_allclose(session.run(optimizers.clip_by_norm(x, 10)), [3, -4])
    assert_allclose(session.run(optimizers.clip_by_norm(zero, 1)), [0])
    clipped, norm = session.run(optimizers.clip_by_global_norm([x, y], 6.5))
    assert_allclose([*clipped[0], clipped[1], norm], [1.5, -2, 6, 13])


@pytest.mark.parametrize(("dtype", "scale"), [("float16", 100), ("float32", 1e20)])
def test_a_norm_may_be_too_large_to_square_in_its_dtype(session, dtype, scale):
    x = tensord.Graph().constant([3 * scale, 4 * scale], dtype)
    assert_allclose(session.run(optimizers.clip_by_norm(x, 1)), [0.6, 0.8], rtol=2e-3)


@pytest.mark.parametrize(
    ("name", "dtype", "problem", "remedy"),
    [
        ("Adam", "bfloat16", "beta2=0.999 rounds to 1", {"beta2": 0.99}),
        ("Adam", "float16", "epsilon=1e-08 rounds to 0", {"epsilon": 1e-4}),
        ("RMSProp", "float16", "epsilon=1e-10 rounds to 0", {"epsilon": 1e-4}),
    ],
)
def test_a_setting_that_the_dtype_rounds_away_is_refused(session, name, dtype, problem, remedy):
    def train(**settings):
        g = tensord.Graph()
        w = g.variable([1.0, 0.0], dtype)
        step = getattr(optimizers, name)(RATE, **settings).minimize(w * w)
        session.run(g.initializer())
        session.run(step)
        return session.run(w.cast("float32"))

    with pytest.raises(tensord.InvalidArgument, match=problem):
        train()
    moved, still = train(**remedy)
    assert (0.5 < moved < 0.95, still) == (True, 0)
