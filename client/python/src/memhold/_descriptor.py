"""Makes the message classes from the protocol's descriptor, when `_generated.v1` is imported.

The installed protobuf builds the classes, so they do not depend on the release that built the
wheel.
"""

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool


def load(serialized: bytes) -> dict[str, object]:
    """Returns all the message classes by name, and the last file's `DESCRIPTOR`.

    They get a pool of their own, so that a program can also import stubs that it generated. The
    imported files' classes are kept too: protobuf 4 crashes if they are collected.
    """
    pool = DescriptorPool()
    names: dict[str, object] = {}
    for proto in FileDescriptorSet.FromString(serialized).file:
        pool.AddSerializedFile(proto.SerializeToString())
        file = names["DESCRIPTOR"] = pool.FindFileByName(proto.name)
        for name, message in file.message_types_by_name.items():
            names[name] = message_factory.GetMessageClass(message)
    return names
