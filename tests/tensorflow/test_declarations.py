"""Each op is declared as TensorFlow declares it."""

import json

import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry

from tests.tensorflow import registry

# Type attributes of tensord's own, for native callers, and the one dtype that TensorFlow takes.
EXTRA_TYPES = {"Tnative_indices": "int64"}


def their_argument(argument):
    """(name, is a ref, count, type), with a resource's type being just that."""
    dtype = argument.type_attr or argument.type_list_attr or tf.as_dtype(argument.type).name
    dtype = "resource" if dtype == "variant" else dtype
    return argument.name, argument.is_ref, argument.number_attr, dtype


def our_argument(name, text):
    words = text.split()
    count = words[words.index("*") - 1] if "*" in words else ""
    dtype = "resource" if "resource" in words else EXTRA_TYPES.get(words[-1], words[-1])
    return name, "ref" in words, count, dtype


def their_default(attribute):
    if not attribute.HasField("default_value"):
        return None
    value = attribute.default_value
    field = value.WhichOneof("value")
    if field == "list":
        return [element for _, elements in value.list.ListFields() for element in elements]
    convert = {
        "s": bytes.decode,
        "f": pytest.approx,
        "type": lambda number: tf.as_dtype(number).name,
        "shape": lambda shape: "unknown" if shape.unknown_rank else [d.size for d in shape.dim],
    }
    return convert.get(field, lambda same: same)(getattr(value, field))


def our_default(text):
    return (
        text
        if text is None or (text[0].isalpha() and text not in ("true", "false"))
        else json.loads(text)
    )


def argument_differences(op, theirs):
    for side, arguments in (("inputs", theirs.input_arg), ("outputs", theirs.output_arg)):
        ours = [our_argument(*pair) for pair in registry.split(op[side]).items()]
        if ours != (wanted := list(map(their_argument, arguments))):
            yield f"its {side} are {ours}, not {wanted}"


def attribute_differences(op, theirs):
    wanted = {attribute.name: attribute for attribute in theirs.attr}
    for name, ours in registry.attributes(op).items():
        if name in EXTRA_TYPES:
            continue
        if name not in wanted:
            yield f"TensorFlow has no attribute {name}"
        elif ours.kind != wanted[name].type:
            yield f"{name} is a {ours.kind}, not a {wanted[name].type}"
        elif our_default(ours.default) != (default := their_default(wanted[name])):
            yield f"the default of {name} is {ours.default}, not {default}"


@pytest.mark.parametrize("differences", [argument_differences, attribute_differences])
def test_declarations_match_tensorflows(differences):
    problems = []
    for name, op in registry.registered_ops().items():
        theirs = op_def_registry.get(name)
        found = differences(op, theirs) if theirs else ["TensorFlow has no such op"]
        problems += [f"{name}: {problem}" for problem in found]
    assert not problems, "\n".join(problems)


def ignored_attributes():
    for name, op in registry.registered_ops().items():
        for attribute in op_def_registry.get(name).attr:
            if attribute.name not in registry.attributes(op):
                yield name, attribute.name


# tensord ignores an attribute that it does not declare. These cannot change a result.
HARMLESS = {
    "use_locking",  # every update is atomic
    "validate_indices",  # they always are
    "sparse_gradient",  # only Python reads it
    "grad_a",  # hints on precision, for compilers
    "grad_b",
    "grad_x",
    "grad_y",
    "wait_for_incomplete",  # TensorFlow ignores it too
    "use_cudnn_on_gpu",
    "debug_name",
    "tensor_array_name",  # errors give the node's
    "stack_name",
    "swap_memory",  # values stay on their device
    "parallel_iterations",  # a loop's iterations run one after another
    "config",  # how TensorFlow would run a function
    "config_proto",
    "executor_type",
    "message",  # PreventGradient's, for the error of a client that differentiates it
    "allowed_devices",
    "use_node_name_sharing",  # a table with no shared name always goes by its node's
}


# Likewise, on the ops of input pipelines.
HARMLESS_IN_PIPELINES = {
    *("output_types", "output_shapes"),  # elements are checked as they come out
    *("deterministic", "sloppy"),  # the order is always kept
    *("metadata", "log_warning"),
    *("replicate_on_split", "is_files", "cardinality_options"),
    # How TensorFlow would optimise and schedule it.
    *("serialized_options", "optimization_configs", "has_captured_ref", "use_default_device"),
    *("use_inter_op_parallelism", "use_unbounded_threadpool", "force_synchronous", "parallel_copy"),
    *(
        "algorithm",
        "cpu_budget",
        "ram_budget",
        "slack_period",
        "legacy_autotune",
        "buffer_size_min",
    ),
}


def is_harmless(op, attribute):
    if attribute == "output_shapes" and op.removeprefix("Stateless") in ("If", "Case", "While"):
        return True  # only shape inference reads it
    is_in_pipeline = "Dataset" in op or "Iterator" in op
    return attribute in HARMLESS or (is_in_pipeline and attribute in HARMLESS_IN_PIPELINES)


def test_no_attribute_that_matters_is_ignored():
    assert [pair for pair in ignored_attributes() if not is_harmless(*pair)] == []
