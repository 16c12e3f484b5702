"""Decoding JPEG and PNG."""

import struct
import zlib

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import array, values

GREY, COLOUR, PALETTE, GREY_ALPHA, COLOUR_ALPHA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, COLOUR: 3, PALETTE: 1, GREY_ALPHA: 2, COLOUR_ALPHA: 4}
# The rows and pixels of each pass over an image of 8 x 8.
INTERLACED = ((1, 1), (1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8))


def noise(size):
    return values(tf.uint8, (size,), 0, 256).tobytes()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(kind, depth, transparency=None, passes=((8, 8),), side=8):
    sizes = [-(-width * SAMPLES[kind] * depth // 8) for rows, width in passes for _ in range(rows)]
    parts = [
        b"\x89PNG\r\n\x1a\n",
        chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, depth, kind, 0, 0, len(passes) > 1)),
        chunk(b"PLTE", noise(3 << depth)) if kind == PALETTE else b"",
        chunk(b"tRNS", transparency) if transparency else b"",
        chunk(b"tEXt", b"Title\0noise"),
        chunk(b"IDAT", zlib.compress(b"".join(b"\0" + noise(size) for size in sizes))),
        chunk(b"IEND", b""),
    ]
    return b"".join(parts)


def jpeg(channels, **options):
    pixels = values(tf.uint8, (50, 21, channels), 0, 256)
    with tf.Graph().as_default(), tf.Session() as session:
        return session.run(tf.io.encode_jpeg(pixels, **options))


def decode(name, contents, **options):
    return op(name, contents=array(contents, tf.string), **options)


def recover_top(contents):
    return tf.io.decode_jpeg(contents, try_recover_truncated=True)[:30]


def pngs():
    files = [png(kind, 8) for kind in SAMPLES]
    files += [png(GREY, 2), png(PALETTE, 4), png(GREY, 16), png(COLOUR_ALPHA, 16)]
    files += [png(PALETTE, 2, b"\1\2"), png(GREY, 1, b"\0\1"), png(COLOUR, 8, passes=INTERLACED)]
    for file in files:
        for channels in (0, 1, 3, 4):
            for dtype in (tf.uint8, tf.uint16):
                yield decode("DecodePng", file, channels=channels, dtype=dtype)
    file = png(COLOUR, 8)
    yield decode("DecodeJpeg", file)
    for at in range(0, len(file), 23):
        yield decode("DecodePng", file[:at]).fails()
        yield decode("DecodePng", file[:at] + b"?" + file[at + 1 :]).may_fail()
    yield decode("DecodePng", png(GREY, 8, side=100_000)).fails()
    yield decode("DecodePng", file, channels=2).fails()
    yield decode("DecodePng", [file]).fails()


def jpegs():
    colour, progressive = jpeg(3), jpeg(3, progressive=True)
    for file in (jpeg(1), colour, progressive):
        for channels in (0, 1, 3):
            yield decode("DecodeJpeg", file, channels=channels)
    for dtype in (tf.uint8, tf.uint16):
        yield decode("DecodePng", colour, dtype=dtype)
    for ratio in (2, 4, 8):
        yield decode("DecodeJpeg", colour, ratio=ratio)
    for method in ("INTEGER_FAST", "INTEGER_ACCURATE"):
        yield decode("DecodeJpeg", colour, dct_method=method, fancy_upscaling=False)
    yield decode("DecodeJpeg", colour[:3]).fails()  # TensorFlow hangs if told to recover it
    for size in (456, 909, 1816):
        yield decode("DecodeJpeg", colour[:size]).fails()
        yield decode("DecodeJpeg", progressive[:size]).fails()
        yield decode("DecodeJpeg", colour[:size], acceptable_fraction=0.5).may_fail()
    yield graph("DecodeJpeg", recover_top, array(colour[:1816], tf.string))
    at = colour.index(b"\xff\xc0") + 5
    yield decode("DecodeJpeg", colour[:at] + b"\xf0\0\xf0\0" + colour[at + 4 :]).fails()
    yield decode("DecodeJpeg", colour[:at] + bytes(4) + colour[at + 4 :]).fails()
    for options in ({"channels": 4}, {"ratio": 3}, {"dct_method": "FLOAT"}):
        yield decode("DecodeJpeg", colour, **options).fails()


def cases():
    yield from pngs()
    yield from jpegs()
