"""The Python programs in docs/examples."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.python.support import PACKAGE

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def output_of(daemon, example, *options):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE), "TENSORD_ADDRESS": daemon.address}
    command = [sys.executable, EXAMPLES / example, *options]
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


def test_accumulated_gradients_train_the_network(daemon):
    output = output_of(daemon, "accumulated_gradients.py", "--hidden=32", "--steps=30")
    losses = [float(line.split()[-1]) for line in output.splitlines()]
    assert len(losses) == 30
    assert losses[-1] < losses[0] / 4


def test_lbfgs_reaches_scipys_minimum(daemon):
    from scipy import optimize, special

    example = runpy.run_path(str(EXAMPLES / "lbfgs.py"))
    features, labels = example["make_data"]()
    wanted = np.eye(example["CLASSES"])[labels]

    def objective(flat):
        logs = special.log_softmax(features @ flat.reshape(features.shape[1], -1), axis=1)
        loss = -(logs * wanted).sum() / len(labels) + example["PENALTY"] * flat @ flat / 2
        slope = features.T @ (np.exp(logs) - wanted) / len(labels)
        return loss, slope.ravel() + example["PENALTY"] * flat

    start = np.zeros(features.shape[1] * wanted.shape[1])
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-14)
    assert float(output_of(daemon, "lbfgs.py").split()[-1]) == pytest.approx(best.fun, abs=1e-9)


def test_workers_swap_in_the_trainers_weights_with_no_copy(daemon):
    output = output_of(daemon, "hot_swap.py", "--width=512", "--versions=3")
    answers = [float(answer) for answer in re.findall(r"version 3 answers ([-.\d]+)", output)]
    assert answers == pytest.approx([answers[-1]] * 4, abs=1e-3)
    assert output.count("2.0 MiB not duplicated") == 3


def test_word_vectors_finish_training_though_a_worker_dies_with_its_token(daemon, session):
    output = output_of(daemon, "word_vectors.py", "--steps=100")
    losses = [float(loss) for loss in re.findall(r"loss ([.\d]+)", output)]
    assert len(losses) == 3
    assert losses[-1] < losses[0] * 0.7
    assert "exit codes: -9 0 0 0" in output
    assert session.list() == []
