"""Fixtures of the tests that use the real TensorFlow. $TENSORD_BUILD is the build folder."""

import os
import random
from contextlib import ExitStack

import pytest

from tests.tensorflow.daemon import Daemon

# TensorFlow reads these when it is imported. The oracle is its own kernels, not oneDNN's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112


def pytest_addoption(parser):
    parser.addoption("--family", action="append", help="load only this file of cases/")
    parser.addoption("--gpu", action="store_true", help="give every daemon the stand-in's GPUs")
    parser.addoption("--rehearse", action="store_true", help="try the cases on TensorFlow alone")


def pytest_configure(config):
    config.addinivalue_line("markers", "after_whole_suite: judges what the other tests have run")


def pytest_collection_modifyitems(config, items):
    is_whole = all(map(os.path.isdir, config.args)) and not config.getoption("keyword")
    for item in [item for item in items if item.get_closest_marker("after_whole_suite")]:
        items.remove(item)
        items.append(item)
        if not is_whole:
            item.add_marker(pytest.mark.skip(reason="needs the whole suite"))


@pytest.fixture(autouse=True)
def seeded():
    """Keras draws the seeds of its initialisers from here, whatever the graph's seed is."""
    random.seed(0)


@pytest.fixture
def start_daemon(request):
    """Starts a daemon with the given flags. The test fails unless each one ends cleanly."""
    with ExitStack() as stack:

        def start(*flags, has_gpus=False):
            daemon = Daemon(*flags, has_gpus=has_gpus or request.config.getoption("gpu"))
            stack.callback(daemon.stop)
            return daemon

        yield start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture(params=["ref", "resource"])
def style(request):
    """A default graph in one of the two styles of session program."""
    import tensorflow.compat.v1 as tf  # after the environment is set

    if request.param == "ref":  # as after disable_v2_behavior()
        tf.disable_resource_variables()
        tf.disable_control_flow_v2()
    with tf.Graph().as_default():
        yield request.param
    tf.enable_resource_variables()
    tf.enable_control_flow_v2()


@pytest.fixture
def rehearsal(request):
    return request.config.getoption("rehearse")
