"""Decoding raw bytes and CSV."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import op
from tests.tensorflow.inputs import COMPLEXES, EMPTY, FLOATS, SIGNED, array, values

NUMBERS = (
    *("7", "+7", "-0", " 7\t", "007", "7 7", "7x", "7\0", "-", " ", "+-7", "- 7", "0x1F", "0x"),
    *("2147483647", "2147483648", "-2147483648", "-2147483649", "-9223372036854775808"),
    *("9223372036854775808", "0.1", ".5", "5.", "1e3", "1e", "1e999", "-1e999", "1e-999"),
    *("inf", "-Infinity", "NaN", "0." + "3" * 50),
)
RECORDS = (
    *("a,b", ",", "a,", ",b", "", "a", "a,b,", "a,b,c", " a , b ", "a\0,b", '"a,b","c""d"'),
    *('"",""', '"a\nb",c', 'a"b,c', '"a"b,c', '"a,b', 'a,"', 'a,"b""', 'a,"b,', '"a",', 'a,"b"\n'),
    *("\na,\r\nb", "a,b\n", "a,\n", "a,b,\n", "\n"),
)


def raw():
    for dtype in (*FLOATS, *SIGNED, *COMPLEXES, tf.uint8, tf.uint16, tf.bool):
        rows = array([row.tobytes() for row in values(dtype, (6, 5))], tf.string).reshape(2, 3)
        for is_little in (True, False):
            yield op("DecodeRaw", bytes=rows, out_type=dtype, little_endian=is_little).exactly()
    for strings in ("abcd", "", ["", ""], values(tf.string, EMPTY)):
        yield op("DecodeRaw", bytes=strings, out_type=tf.int16)
    for strings in ("abc", ["ab", "abcd"], ["", "ab"], ["ab", ""]):
        yield op("DecodeRaw", bytes=strings, out_type=tf.int16).fails()


def decode(records, *defaults, **options):
    records = array(records, tf.string)
    return op("DecodeCSV", records=records, record_defaults=defaults, **options).exactly()


def csv():
    for dtype in (tf.int32, tf.int64, tf.float32, tf.float64):
        for text in NUMBERS:
            yield decode(text, array([], dtype)).may_fail()
    for record in RECORDS:
        yield decode(record, ["x"], "y").may_fail()
        yield decode(record, ["x"], "y", use_quote_delim=False).may_fail()
        yield decode(record, "y", select_cols=[1]).may_fail()
    yield decode([["1;2.5;a,b"], ["?;;?"]], [7], 8.0, ["c"], field_delim=";", na_value="?")
    yield decode(["0,1,2,3,4", '0,5,,6,"'], 0, 0, select_cols=[1, 3])
    yield decode(values(tf.string, EMPTY), 0, "a")
    yield decode("1,", 0, array([], tf.string)).fails()
    yield decode("1", [1, 2]).fails()
    yield decode("1", [[1]]).fails()
    yield decode("1", 0, field_delim="ab").fails()
    for columns in ([1, 0], [0, 0], [-1, 0], [0], [0, 3]):
        yield decode("1,2,3", 0, 0, select_cols=columns).fails()


def cases():
    yield from raw()
    yield from csv()
