"""Our schemas against the descriptors in TensorFlow's package.

The package has none for the service's own requests and responses; the tests that drive a real
session cover those.
"""

from google.protobuf.descriptor import FieldDescriptor
from tensorflow.core.framework import device_attributes_pb2, graph_pb2
from tensorflow.core.protobuf import config_pb2, named_tensor_pb2

from tests.tensorflow import schemas

ROOTS = [
    graph_pb2.GraphDef,
    config_pb2.CallableOptions,
    config_pb2.ConfigProto,
    config_pb2.RunMetadata,
    device_attributes_pb2.DeviceAttributes,
    named_tensor_pb2.NamedTensorProto,
]


def wire_form(field):
    """An enum travels as an int32."""
    kind = FieldDescriptor.TYPE_INT32 if field.type == FieldDescriptor.TYPE_ENUM else field.type
    return field.name, kind, field.label, field.containing_oneof is not None


def compare(ours, theirs, seen):
    if ours.full_name in seen:
        return
    seen.add(ours.full_name)
    for field in ours.fields:
        counterpart = theirs.fields_by_number[field.number]
        assert wire_form(field) == wire_form(counterpart), field.full_name
        if field.message_type:
            compare(field.message_type, counterpart.message_type, seen)


def test_every_field_has_tensorflows_number_name_and_type():
    seen = set()
    for root in ROOTS:
        compare(schemas.message_class(root.__name__).DESCRIPTOR, root.DESCRIPTOR, seen)
    ours = [message for file in schemas.files() for message in file.message_types_by_name.values()]
    unchecked = [message.name for message in ours if message.full_name not in seen]
    assert [name for name in unchecked if not name.endswith(("Request", "Response"))] == []
