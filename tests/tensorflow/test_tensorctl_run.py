"""tensorctl run, on graphs as TensorFlow saves them."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from google.protobuf import json_format

FORMS = {
    "binary": lambda graph: graph.SerializeToString(),
    "json": lambda graph: json_format.MessageToJson(graph).encode(),
    "snake": lambda graph: json_format.MessageToJson(
        graph, preserving_proto_field_name=True, use_integers_for_enums=True
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_graph_gives_what_tensorflow_does(daemon, tmp_path, form):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float64, [None, 2], name="x")
        layer = tf.function(lambda x: tf.nn.leaky_relu(x @ np.array([[1.0, -2], [3, -4]]), 0.25))
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, layer(y)), [0, x])
        outputs = [y, tf.split(x, 2, axis=1)[1], tf.constant(2**40) - 1, tf.size(["a", "bc"])]
        with tf.Session() as session:
            wanted = session.run(outputs, {x: [[1, 2]]})
    path = tmp_path / "graph"
    path.write_bytes(FORMS[form](graph.as_graph_def()))
    fetches = [f"--fetch={output.name}" for output in outputs]
    reply = daemon.tensorctl("run", path, "--feed", "x=[[1, 2]]", *fetches)
    assert [fetch["values"] for fetch in reply["fetches"]] == [each.tolist() for each in wanted]
