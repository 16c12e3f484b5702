"""Resizing, encoding and augmenting images."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import FLOATS, SIGNED, values

RESIZERS = ("ResizeBilinear", "ResizeNearestNeighbor")


def pixels(*shape, dtype=tf.uint8):
    return values(dtype, shape, 0, dtype.max + 1)


def resizes():
    for name in RESIZERS:
        for dtype in (*FLOATS, *SIGNED, tf.uint8, tf.uint16):
            yield op(name, images=values(dtype, (2, 3, 4, 2)), size=[5, 3])
        for rule in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
            for size in ([1, 1], [7, 9], [3, 20], [14, 6]):
                images = values(tf.float32, (2, 7, 9, 3))
                yield op(name, images=images, size=size, **rule).gradients().ranked()
        yield op(name, images=values(tf.float32, (3, 40, 50, 3)), size=[123, 77])
        yield op(name, images=values(tf.float32, (0, 2, 2, 1)), size=[3, 3])
        for shape, size in [((2, 2, 1), [3, 3]), ((1, 0, 2, 1), [3, 3]), ((1, 2, 2, 1), [0, 3])]:
            yield op(name, images=values(tf.float32, shape), size=size).fails()
    for dtype in FLOATS:
        original, grads = values(dtype, (1, 3, 4, 2)), values(tf.float32, (1, 5, 3, 2))
        case = op("ResizeBilinearGrad", grads=grads, original_image=original)
        yield case.within(1e-6) if dtype == tf.float64 else case  # TensorFlow weighs in float32
        yield op("ResizeNearestNeighborGrad", grads=original, size=[2, 5])


def encodings():
    for options in [
        {},
        {"quality": 20, "chroma_downsampling": False},
        {"progressive": True, "optimize_size": True},
        {"density_unit": "cm", "x_density": 7, "xmp_metadata": "<note/>"},
    ]:
        for channels in (1, 3):
            yield op("EncodeJpeg", image=pixels(70, 61, channels), **options)
    yield op("EncodeJpeg", image=pixels(2, 2, 4)).fails()
    yield op("EncodeJpeg", image=pixels(2, 2, 3), format="grayscale").fails()
    yield op("EncodeJpeg", image=pixels(2, 2, 3), quality=101).fails()

    def round_trip(images):
        return tf.image.decode_png(tf.image.encode_png(images)[1], dtype=images.dtype)

    for dtype in (tf.uint8, tf.uint16):
        for channels in (1, 2, 3, 4):
            yield graph("EncodePng", round_trip, pixels(2, 9, 7, channels, dtype=dtype))
    for shape in [(2, 2), (2, 2, 5)]:
        yield op("EncodePng", image=pixels(*shape)).fails()

    for encode in (tf.image.encode_jpeg, tf.image.encode_png):
        for dtype in (tf.uint8, tf.uint16, tf.float32):

            def decode(image, encode=encode, dtype=dtype):
                return tf.io.decode_image(encode(image), dtype=dtype)

            yield graph("DecodeImage", decode, pixels(9, 7, 3))
    yield op("DecodeImage", contents="text").fails()


def augment(image):
    image = tf.image.convert_image_dtype(image, tf.float32)
    image = tf.image.random_crop(tf.image.resize_with_crop_or_pad(image, 12, 8), [6, 6, 3], seed=1)
    batch = tf.image.random_flip_left_right(tf.stack([image] * 4), seed=2)
    batch = tf.image.random_flip_up_down(batch, seed=3)
    narrowed = tf.image.convert_image_dtype(batch, tf.uint8, saturate=True)
    return narrowed, tf.image.per_image_standardization(batch)


def cases():
    yield from resizes()
    yield from encodings()
    yield graph("Augmentation", augment, pixels(9, 10, 3)).shaped().runs(3)
