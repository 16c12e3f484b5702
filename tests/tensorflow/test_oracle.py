"""The suite's own judgement: what it must not let pass."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.compare import EXACT, difference
from tests.tensorflow.oracle import judge

NOT_FOUND = tf.errors.NotFoundError(None, None, "")


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance"),
    [
        (np.int32(1), np.int64(1), None),
        (np.zeros((0, 2)), np.zeros((2, 0)), None),
        (np.int64(2**60), np.int64(2**60 + 1), None),
        (np.float32(1.001), np.float32(1), None),
        (np.float32("nan"), np.float32("inf"), None),
        (np.complex64(1j), np.complex64(-1j), None),
        (np.float32(-0.0), np.float32(0), EXACT),
        (b"a\0", b"a", None),
        (NOT_FOUND, tf.errors.InvalidArgumentError(None, None, ""), None),
        (None, NOT_FOUND, None),
    ],
)
def test_a_difference_is_seen(actual, expected, tolerance):
    assert difference(actual, expected, tolerance)
    assert not difference(expected, expected, tolerance)


@pytest.mark.parametrize(
    "case",
    [
        op("Div", x=1, y=0),
        op("Div", x=1, y=1).fails(),
        op("Cholesky", input=[[4.0]]),
        op("Cholesky", input=[4.0]).fails(),
    ],
    ids=str,
)
def test_a_wrong_case_or_a_missing_op_fails_and_covers_nothing(daemon, case):
    verdict = judge([case], daemon.target, set())
    assert len(verdict.problems) == 1
    assert not verdict.signatures


def test_a_case_that_tensorflow_cannot_run_is_not_judged(daemon):
    verdict = judge(
        [op("Sqrt", x=[4]).may_fail(), op("AddV2", x=True, y=True)], daemon.target, set()
    )
    assert (verdict.judged, verdict.left_out) == (0, 2)
