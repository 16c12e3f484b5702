"""Splitting, cutting and converting strings, and the sparse tensors that come of it."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    SHAPES,
    SIGNED,
    STORED,
    array,
    special,
    values,
)

LINES = ["", " ", "a", "One two  three", " a,b,,c, ", "\tnaïve Été\r\n", "x<>y<><>z<>"]
WORDS = np.array([f"w{i}" for i in range(24)]).reshape(2, 3, 4)
NUMBERS = [" 1 ", "+1", "-1", "0x10", "1e400", "1e-400", "-inf", "nan", "1.", "", "1,5", "1 2"]
NUMBERS += [str(2**bits - less) for bits in (31, 32, 63, 64) for less in (0, 1)]


def conversions():
    for dtype in FLOATS + INTEGERS:
        yield op("AsString", input=special(dtype))
    for dtype in (*COMPLEXES, tf.bool):
        yield op("AsString", input=values(dtype, (2, 3)), width=9)
    for fill in ["", " ", "+", "-", "0", "#"]:
        for elements in ([-3, 40], [0.5, -1e20], ["a", "", "longer"]):
            yield op("AsString", input=elements, width=5, fill=fill)
    for style in [{}, {"scientific": True}, {"shortest": True}]:
        yield op("AsString", input=array([1.7e308, 1 / 3, 5], tf.float64), precision=2, **style)
    yield op("AsString", input=values(tf.int32, (0, 2)))
    yield op("AsString", input=1, precision=2).fails()
    yield op("AsString", input=1, fill="n").fails()
    yield op("AsString", input=1.0, scientific=True, shortest=True).fails()

    for dtype in (tf.float32, tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64):
        yield op("StringToNumber", string_tensor=[["12", "0"]], out_type=dtype)
        for text in NUMBERS:
            yield op("StringToNumber", string_tensor=text, out_type=dtype).may_fail().exactly()


def splits():
    for lines in (LINES, []):
        for separator in ["", " ", ", ", "<>"]:
            for skip in (False, True):
                yield op("StringSplit", input=lines, delimiter=separator, skip_empty=skip)
            for most in (-1, 0, 1, 3):
                yield op("StringSplitV2", input=lines, sep=separator, maxsplit=most)
    yield op("StringSplit", input="a", delimiter=" ").fails()
    yield op("StringSplitV2", input=["a"], sep=["a", "b"]).fails()

    for axes in [[], [0], [-1], [0, 2], [2, 0], [1, 2, 0], 1]:
        for keep in (False, True):
            yield op("ReduceJoin", inputs=WORDS, reduction_indices=axes, keep_dims=keep)
    for words in (WORDS, WORDS[:, :0], WORDS[:0]):
        yield op("ReduceJoin", inputs=words, reduction_indices=[1], separator=", ")
    for axes in [[3], [0, -3]]:
        yield op("ReduceJoin", inputs=WORDS, reduction_indices=axes).fails()


def edits():
    for texts in [LINES, *(values(tf.string, shape) for shape in SHAPES)]:
        for name in ("StringStrip", "StringLower", "StringUpper", "StringLength"):
            yield op(name, input=texts)
        yield op("StringLength", input=texts, unit="UTF8_CHAR")
    yield op("StringLower", input="Plain", encoding="utf-8")
    yield op("StringLower", input="Plain", encoding="latin-1").fails()
    for unit in ("BYTE", "UTF8_CHAR"):
        for position, length in itertools.product([-9, -4, -1, 0, 2, 4, 9], [0, 2, 50]):
            case = op("Substr", input=["été!", "abcdef"], pos=position, len=length, unit=unit)
            yield case.fails() if abs(position) == 9 else case
        yield op("Substr", input="été", pos=1, len=-1, unit=unit)
    yield op("Substr", input=WORDS[0], pos=np.int64([0, 1, -1, 2]), len=np.int64([1, 2, 1, 1]))
    yield op("Substr", input="abcdef", pos=[1, 3], len=[2, 2])
    yield op("Substr", input="abc", pos=[1], len=1).fails()


def densify(indices, shape, elements=1, default=0, **attributes):
    return op(
        "SparseToDense",
        sparse_indices=indices,
        output_shape=shape,
        sparse_values=elements,
        default_value=default,
        **attributes,
    )


def sparse():
    for dtype in STORED:
        yield densify([[0, 1], [2, 0]], [3, 5], values(dtype, (2,)), values(dtype, ()))
    yield densify(2, [4])
    yield densify(np.int64([1, 3]), np.int64([700_001]))
    yield densify(np.zeros((0, 2), np.int32), [0, 3])
    yield densify([3, 1, 3], [4], [7, 8, 9], validate_indices=False)
    for indices in ([3, 1], [1, 1], [4], [-1], [[0, 0]]):
        yield densify(indices, [4]).fails()
    yield densify([0, 1], [4], [1, 2, 3]).fails()

    name = "DenseToDenseSetOperation"
    for operation in ("a-b", "b-a", "intersection", "union"):
        for dtype in (*SIGNED, tf.uint8, tf.uint16, tf.string):
            a, b = values(dtype, (2, 3, 9)), values(dtype, (2, 3, 4))
            yield op(name, set1=a, set2=b, set_operation=operation)
        yield op(name, set1=[[1, 1]], set2=np.zeros((1, 0), np.int32), set_operation=operation)
    yield op(name, set1=[1], set2=[1], set_operation="union").fails()
    yield op(name, set1=[[1]], set2=[[1], [2]], set_operation="union").fails()
    yield op(name, set1=[[1]], set2=[[1]], set_operation="xor").fails()

    def padded_tokens(lines):
        return tf.sparse.to_dense(tf.string_split(tf.strings.lower(lines)), "<pad>")

    yield graph("StringSplit", padded_tokens, LINES).ranked()


def cases():
    yield from itertools.chain(conversions(), splits(), edits(), sparse())
