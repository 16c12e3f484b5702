"""Every op against TensorFlow's own kernel. case.py says how to write and run the cases."""

import importlib
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

from tests.tensorflow import inputs, registry
from tests.tensorflow.oracle import judge
from tests.tensorflow.programs import ops_compared

FAMILIES = tuple(sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py")))
PROBLEMS_SHOWN = 12
# These mean something only in a sequence of runs, so a `compared` program may stand in for a case.
SHARED_STATE = re.compile(
    "Table|Accumulator|Queue|Barrier|Reader|File(s|$)|SaveV2|RestoreV2|Checkpoints"
    "|Dataset|Iterator|Dummy"
)

verdicts = {}


@cache
def groups(family):
    """The cases of one file, by name."""
    inputs.reseed(family)
    found = defaultdict(list)
    for case in importlib.import_module(f"tests.tensorflow.cases.{family}").cases():
        found[case.name].append(case)
    return found


@cache
def movers():
    return {name for name, op in registry.registered_ops().items() if registry.only_moves(op)}


def verdict_on(family, name, daemon):
    if (family, name) not in verdicts:
        verdicts[family, name] = judge(groups(family)[name], daemon.target, movers())
    return verdicts[family, name]


def pytest_generate_tests(metafunc):
    if "family" in metafunc.fixturenames:
        families = metafunc.config.getoption("family") or FAMILIES
        pairs = [(family, name) for family in families for name in groups(family)]
        metafunc.parametrize(("family", "name"), pairs)


def test_cases_agree_with_tensorflow(family, name, rehearsal, request):
    if rehearsal:
        verdict = judge(groups(family)[name], None, set())
    else:
        verdict = verdict_on(family, name, request.getfixturevalue("daemon"))
    if verdict.problems:
        count = f"{len(verdict.problems)} of {len(groups(family)[name])} cases fail:"
        pytest.fail("\n".join([count, *verdict.problems[:PROBLEMS_SHOWN]]), pytrace=False)
    assert verdict.judged > 0, "TensorFlow can run none of the cases"
    if rehearsal:
        pytest.skip("only rehearsed")


@pytest.fixture
def signatures_run(rehearsal, request):
    if request.config.getoption("family") or rehearsal:
        pytest.skip("needs every case")
    daemon = request.getfixturevalue("daemon")
    return {
        signature
        for family in FAMILIES
        for name in groups(family)
        for signature in verdict_on(family, name, daemon).signatures
    }


def ops_without_case(signatures):
    return sorted(registry.registered_ops().keys() - {name for name, _ in signatures})


def test_every_op_is_run_by_a_case(signatures_run):
    missing = [name for name in ops_without_case(signatures_run) if not SHARED_STATE.search(name)]
    assert not missing, f"no case that passes runs {' '.join(missing)}"


@pytest.mark.after_whole_suite
def test_every_op_on_shared_state_is_run_by_a_case_or_a_program(signatures_run):
    left = filter(SHARED_STATE.search, ops_without_case(signatures_run))
    missing = [name for name in left if name not in ops_compared]
    assert not missing, f"no compared program that passes runs {' '.join(missing)}"


def test_every_op_is_run_in_each_dtype_of_its_data(signatures_run):
    """Indices are converted in one place, so each op need only try one of their two dtypes."""
    missing = []
    for name, op in registry.registered_ops().items():
        ran = [dict(dtypes) for each, dtypes in signatures_run if each == name]
        for key, attribute in registry.attributes(op).items():
            if ran and attribute.kind == "type" and not attribute.dtypes <= set(inputs.INDICES):
                untried = attribute.dtypes - {tf.resource} - {dtypes.get(key) for dtypes in ran}
                names = sorted(
                    each.name for each in untried if registry.has_kernel(name, ((key, each),))
                )
                missing += [f"{name} with {key} = {' '.join(names)}"] if names else []
    assert not missing, "no case that passes runs:\n" + "\n".join(missing)
