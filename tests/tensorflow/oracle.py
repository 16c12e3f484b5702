"""Runs cases in TensorFlow's in-process session and in tensord, many to a graph and a run."""

from dataclasses import dataclass, field

import tensorflow.compat.v1 as tf

from tests.tensorflow.compare import EXACT, as_array, difference
from tests.tensorflow.subgraph import Subgraph, widen
from tests.tools.private_daemon import PATIENCE_SECONDS

# A case that runs alone pays for the whole graph, and a run's feeds must fit in one message.
BATCH_SIZE = 64


def plain_config(**fields):
    """Every node runs as it was written."""
    config = tf.ConfigProto(**{"operation_timeout_in_ms": PATIENCE_SECONDS * 1000, **fields})
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


@dataclass
class Verdict:
    problems: list = field(default_factory=list)
    judged: int = 0
    left_out: int = 0
    signatures: set = field(default_factory=set)  # of the nodes that ran and gave the right values


@dataclass
class Outcome:
    runs: list  # for each, the fetched values or an error
    variables: list


def _run_together(session, subgraphs):
    """Raises the error of a run, unless the subgraph is alone and so is to blame."""
    handles = {
        placeholder: session.run(maker, each.feeds).get_raw_handle()
        for each in subgraphs
        for placeholder, maker in each.handles.items()
    }

    def step(part, members):
        fetches = [getattr(each, part) if each in members else [] for each in subgraphs]
        feeds = {key: value for each in members for key, value in each.feeds.items()}
        try:
            return session.run(fetches, feeds | handles) if any(fetches) else fetches
        except tf.OpError as error:
            if len(subgraphs) > 1:
                raise
            return [error]

    if isinstance(failure := step("setup", subgraphs)[0], tf.OpError):
        return [Outcome([failure], [])]
    runs = [
        step("fetches", [each for each in subgraphs if turn < each.case.run_count])
        for turn in range(max(each.case.run_count for each in subgraphs))
    ]
    variables = step("variables", subgraphs)
    return [
        Outcome([run[i] for run in runs[: each.case.run_count]], variables[i])
        for i, each in enumerate(subgraphs)
    ]


def _run(target, graph, subgraphs):
    config = plain_config()
    # Otherwise one node without a kernel would keep TensorFlow from running any other.
    config.graph_options.place_pruned_graph = not target
    outcomes = {}
    safe = [each for each in subgraphs if not each.case.can_fail]
    if len(safe) > 1:
        with tf.Session(target, graph, config) as session:
            try:
                outcomes = dict(zip(safe, _run_together(session, safe), strict=True))
            except tf.OpError:
                outcomes = {}  # Each runs alone below, in a session whose random ops start afresh.
    if rest := [each for each in subgraphs if each not in outcomes]:
        with tf.Session(target, graph, config) as session:
            outcomes |= {each: _run_together(session, [each])[0] for each in rest}
    return [outcomes[each] for each in subgraphs]


def _build(case):
    """The subgraphs for tensord and for TensorFlow, or None if TensorFlow cannot judge the case."""
    try:
        ours = Subgraph(case)
        theirs = Subgraph(widen(case)) if case.is_widened or not ours.has_kernels else ours
    except TypeError as error:
        if "not in list of allowed values" in str(error):
            return None
        raise
    return (ours, theirs) if theirs.has_kernels else None


def _compare_step(actual, expected, tensors, tolerances, is_widened):
    if isinstance(actual, tf.OpError) or isinstance(expected, tf.OpError):
        errors = [each if isinstance(each, tf.OpError) else None for each in (actual, expected)]
        yield difference(*errors)
        return
    for ours, theirs, tensor, tolerance in zip(actual, expected, tensors, tolerances, strict=True):
        if is_widened and theirs is not None:
            theirs = as_array(theirs).astype(tensor.dtype.base_dtype.as_numpy_dtype)
        if problem := difference(ours, theirs, tolerance):
            yield f"{tensor.name}: {problem}"


def _compare(ours, theirs, actual, expected, movers):
    case, is_widened = ours.case, ours is not theirs
    error = next((run for run in expected.runs if isinstance(run, tf.OpError)), None)
    if case.must_fail and not error:
        yield "the case is wrong: TensorFlow raises no error"
    if error and not case.can_fail:
        yield f"the case is wrong: {difference(None, error).partition('; ')[2]}"
    if actual is expected:
        return
    only_moves = all(name in movers for name, _ in ours.forward_signatures)
    forward = case.tolerance or (EXACT if only_moves else None)
    backward = None if case.tolerance == EXACT else case.tolerance
    tolerances = [forward] * len(ours.outputs) + [backward] * len(ours.gradients)
    for mine, wanted in zip(actual.runs, expected.runs, strict=False):
        yield from _compare_step(mine, wanted, ours.fetches, tolerances, is_widened)
    # TensorFlow may stop halfway through an update. tensord must not have begun it.
    before = [ours.feeds[operation.inputs[1]] for operation in ours.setup]
    if error and case.run_count == 1:
        wanted, is_widened, forward = before, False, EXACT
    else:
        wanted = expected.variables
    if actual.variables:
        tolerances = [forward] * len(before)
        yield from _compare_step(actual.variables, wanted, ours.variables, tolerances, is_widened)


def _judge_batch(cases, target, movers, verdict):
    pairs = []
    with tf.Graph().as_default() as graph:
        for case in cases:
            try:
                pair = _build(case)
            except (AssertionError, LookupError, TypeError, ValueError) as error:
                verdict.problems.append(f"{case}\n    cannot be built: {error}")
                continue
            pairs += [pair] if pair else []
            verdict.left_out += not pair
    expected = _run("", graph, [theirs for _, theirs in pairs])
    actual = _run(target, graph, [ours for ours, _ in pairs]) if target else expected
    for (ours, theirs), mine, wanted in zip(pairs, actual, expected, strict=True):
        verdict.judged += 1
        if problem := next(filter(None, _compare(ours, theirs, mine, wanted, movers)), None):
            verdict.problems.append(f"{ours.case}\n    {problem}")
        elif not isinstance(mine.runs[0], tf.OpError):
            verdict.signatures |= ours.signatures


def judge(cases, target, movers):
    """`movers` names the ops that never round. With no `target`, only TensorFlow runs."""
    verdict = Verdict()
    for start in range(0, len(cases), BATCH_SIZE):
        _judge_batch(cases[start : start + BATCH_SIZE], target, movers, verdict)
    return verdict
