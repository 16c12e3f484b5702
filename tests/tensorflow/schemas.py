"""tensord's own .proto files, compiled, for tests that check them or speak them."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).parents[2]


@cache
def files():
    """The descriptors of graph.proto and master.proto."""
    with tempfile.NamedTemporaryFile() as output:
        command = ["protoc-c", "--include_imports", f"-o{output.name}", "proto/master.proto"]
        subprocess.run(command, cwd=ROOT, check=True)
        compiled = descriptor_pb2.FileDescriptorSet.FromString(output.read())
    pool = descriptor_pool.DescriptorPool()
    return [pool.AddSerializedFile(file.SerializeToString()) for file in compiled.file]


def message_class(name):
    return message_factory.GetMessageClass(files()[0].pool.FindMessageTypeByName(f"td.{name}"))
