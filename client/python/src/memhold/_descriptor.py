"""Message classes, made from the protocol's descriptor."""

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool


def load(serialized: bytes) -> dict[str, object]:
    """The last file's messages by name, and its `DESCRIPTOR`.

    They get a pool of their own, so that a program can also import stubs that it generated.
    """
    pool = DescriptorPool()
    files = FileDescriptorSet.FromString(serialized).file
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    last = pool.FindFileByName(files[-1].name)
    messages = last.message_types_by_name.items()
    classes = {name: message_factory.GetMessageClass(message) for name, message in messages}
    return {"DESCRIPTOR": last, **classes}
