"""What parsing does where TensorFlow's own kernel is no guide."""

import tensorflow.compat.v1 as tf

from tests.tensorflow.programs import new_session


def test_features_may_share_a_key(daemon):
    example = tf.train.Example()
    example.features.feature["x"].int64_list.value.extend([3, -4])
    with new_session(daemon) as session:
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=[example.SerializeToString()],
            names=[],
            sparse_keys=["x", "x"],
            dense_keys=[],
            ragged_keys=[],
            dense_defaults=[],
            num_sparse=2,
            sparse_types=[tf.int64] * 2,
            ragged_value_types=[],
            ragged_split_types=[],
            dense_shapes=[],
        )
        assert [each.tolist() for each in session.run(parsed.sparse_values)] == [[3, -4]] * 2
