"""Einstein summation."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import REALS, special, values

SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 1, "z": 0}
UNARY = ("->", "ab->ba", "ab->ab", "abc->b", "aa->", "aa->a", "a->aa", "aba->bab", "az->a")
UNSUMMED = (",->", ",a->a", "a,b->ba", "ab,ab->ab")
PRODUCTS = ("a,a->", "ab,bc->ac", "ba,cb->ac", "ab,bc->ca", "abc,acd->abd", "abcd,adb->ca")
AWKWARD = ("aab,bc->cc", "abd,bc->a", "abe,ebc->eac", "az,zb->ab", "za,ab->zb")
ELLIPSES = (
    ("...ab,...bc->...ac", (2, 1, 2, 3), (4, 3, 2)),
    ("a...b,b...->...a", (2, 1, 5, 3), (3, 4, 1)),
    ("...,...->...", (2, 1), (3,)),
    ("...,...->...", (1,), (0,)),
    ("ab,...b->a...", (2, 3), (4, 5, 3)),
    ("...aa->...", (2, 3, 3)),
    ("...a->a", (2,)),
    ("a->...a", (2,)),
)
MISFITS = (
    ("ab,bc->ac", (2, 3), (2, 3)),
    ("ab,ab->a", (2, 1), (2, 2)),
    ("aa->a", (2, 3)),
    ("ab->a", (2,)),
    ("a->a", (2, 2)),
    ("...ab->...", (2,)),
    ("...a->a", (2, 2)),
    ("...,...->...", (2,), (3,)),
)


def einsum(equation, *shapes, dtype=tf.float64):
    return op("Einsum", inputs=[values(dtype, shape, -2, 3) for shape in shapes], equation=equation)


def lettered(equation, dtype=tf.float64):
    inputs = equation.partition("->")[0].split(",")
    shapes = [tuple(SIZES[label] for label in labels) for labels in inputs]
    return einsum(equation, *shapes, dtype=dtype)


def random_equations():
    generator = np.random.default_rng(0)
    for _ in range(100):
        inputs = ["".join(generator.choice(list("abcde"), generator.integers(1, 5))) for _ in "ab"]
        kept = generator.choice(list("".join(inputs)), generator.integers(0, 5))
        yield f"{','.join(inputs)}->{''.join(kept)}"


def cases():
    for dtype in REALS:
        for equation in ("abd,cb->ca", "a,b->ab"):
            yield lettered(equation, dtype).widened()
    for equation in (*UNARY, *UNSUMMED, *PRODUCTS, *AWKWARD):
        yield lettered(equation).gradients()
    yield from map(lettered, random_equations())
    for trial in ELLIPSES:
        yield einsum(*trial).gradients()
    for trial in MISFITS:
        yield einsum(*trial).fails()
    yield einsum("bqhd,bkhd->bhqk", (3, 67, 4, 35), (3, 130, 4, 35))
    yield op("Einsum", inputs=[special(tf.float32)] * 2, equation="a,b->ab")
    chain = [values(tf.float64, shape) for shape in ((2, 3), (3, 4), (4, 5))]
    yield graph("Einsum", lambda *each: tf.einsum("ij,jk,kl", *each), *chain).shaped().gradients()
