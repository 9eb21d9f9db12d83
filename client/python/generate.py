"""Generates the package `memhold._generated` from `proto/`. Every build and `tests/run` run this.

It writes four files:

- `v1.py` holds the protocol's descriptor, from which the message classes are made at import.
  protoc's own Python output would tie users to the protobuf release that built the wheel.
- `v1.pyi` holds protoc's type stubs for those classes.
- `records.py` holds the frozen dataclasses that calls return, such as `memhold.Event`.
- `catalogue.py` holds the model's tools, from `proto/tools.json`.

A field that is added to a message appears in its record with no edit here. It gets a default, so
that code which constructs the record keeps working.
"""

import json
import keyword
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
PROTO = HERE.parent.parent / "proto"
OUTPUT = HERE / "src/memhold/_generated"
PACKAGE = "memhold.v1"


class Record(NamedTuple):
    """What the protocol does not say about a record. Lists of names are separated by spaces."""

    name: str
    required: str = ""
    """The fields that the constructor needs, in the order in which the record prints them.

    One that ends in `?` is `None` when the message leaves it empty. Add none to a released record.
    The message's other fields follow these, and default to `()`, `False` or else `None`.
    """
    never_none: str = ""
    """Those of the other fields that default to `""` or 0, and not to `None`."""
    left_out: str = ""
    """The message's fields that the record does not have."""
    renamed: Mapping[str, str] = {}
    """Python's name for a field, by the protocol's name for it."""
    message: str = ""
    """The message's name, if that is not the record's."""


# A record comes after those that it holds. A message that is missing here gets a record of its own
# name as soon as another record holds it.
RECORDS = [
    Record("FolderSettings"),
    Record("Folder", "folder owner? own effective", message="GetFolderResponse"),
    Record("LoggedRefusal", "reason message", message="Refusal"),
    Record(
        "Event",
        "revision kind path agent session? time via? message? page_id? sha256? size?"
        " previous_revision? from_path? reverted_to? act? proposal? sources fence?",
    ),
    Record(
        "About",
        "name? description? type? tags aliases verified? superseded_by? expires? outdated warning?",
    ),
    Record("PageInfo", "path revision owner? size sha256 id about", message="Page"),
    Record("PageResult", "path revision sha256? previous_revision? changed"),
    Record("Committed", "revision results", message="CommitResponse"),
    Record("Heading", "level title line last_line size"),
    Record("Excerpt", "page text line last_line outline", message="GetExcerptResponse"),
    Record("Passage", "line last_line heading text"),
    Record("Hit", "page score snippet line", renamed={"change_time": "changed"}),
    Record("Found", "hits warning? incomplete", never_none="matching", message="SearchResponse"),
    Record("Cell", "column text"),
    Record("Row", "page cells"),
    Record("Match", "path revision line text event? may_be_older"),
    Record("Link", "from_ line target to? wiki"),
    Record("Usage", "path unchanged_for sessions unread_for"),
    Record("Reader", "agent session? revision read_by time wrote"),
    Record("Trace", "page readers truncated", message="TraceResponse"),
    Record("Lines", "listed count"),
    Record("UndoStep", "path action to? removed restored conflict? conflict_lines"),
    Record("Purged", "revision kept", message="PurgeResponse"),
    Record("ToolArgument", "name description required"),
    Record("ToolInfo", "name description arguments read_only", message="Tool"),
    Record("ToolList", "tools instructions", message="ListToolsResponse"),
    Record("PageSeen", "path revision? previous_revision?"),
    Record("ToolReply", "text failed", message="CallToolResponse"),
    Record("Assignment", "path owner? revision"),
    Record("Waiter", "agent session? since", renamed={"start_time": "since"}),
    Record(
        "Lease",
        "path fence agent session? granted ttl max_hold? time_left waiters",
        renamed={"grant_time": "granted"},
    ),
    Record(
        "Work",
        "path state attempt max_attempts offered_revision manager worker? session? fence?"
        " lease_end?",
    ),
    Record(
        "Brief",
        "text revision left_out_promotions left_out_pages left_out_folders",
        message="GetBriefResponse",
    ),
    Record("Promotion", "page line promoted_revision needs_review owner_only agent time"),
    Record(
        "Source",
        "id name uploader format session? turns size readers public purged",
        left_out="digest",
    ),
    Record(
        "Proposal",
        "id state agent session? time reason paths path_count supporting_sessions"
        " examined_sessions failed_checks needs_manager reviewer? revision? message?",
        never_none="headline",
    ),
    Record("Decision", "proposal state path reviewer? revision time message?"),
    Record("Decisions", "items more text reached"),
    Record(
        "ProposedPage",
        "path action to? base? merged removed added diff",
        renamed={"base_revision": "base"},
    ),
    Record("Fact", "kind text"),
    Record("Evidence", "source source_name? turn kind? quote?"),
    Record("Check", "name passed", never_none="output"),
    Record(
        "Review",
        "proposal pages lost lost_count unsupported unsupported_count evidence checks digest",
        left_out="next_cursor",
        message="GetProposalResponse",
    ),
    Record("Grant", "folder level"),
    Record("Load", "work steps calls queued memory_bytes busy"),
    Record(
        "Agent",
        "name added_by? added grants tokens expires? last_seen? retired_to?",
        renamed={"add_time": "added", "expire_time": "expires", "last_seen_time": "last_seen"},
    ),
    Record("Adoption", "name parent"),
    Record(
        "Retirement",
        "paths more_paths private_folders leases tokens adopted",
        message="PreviewRetirementResponse",
    ),
    Record(
        "Daemon",
        "address leader answering live revision lag last_seen",
        renamed={"last_seen_time": "last_seen"},
    ),
    Record("Jump", "restored_revision revision time"),
    Record(
        "Status",
        "version revision started agent proposals log? daemons",
        renamed={"start_time": "started"},
        message="GetStatusResponse",
    ),
]

# These are the types that `memhold._wire.read` gives. Every other scalar is an `int`.
SCALAR_TYPES = {
    Field.TYPE_BOOL: "bool",
    Field.TYPE_BYTES: "bytes",
    Field.TYPE_DOUBLE: "float",
    Field.TYPE_ENUM: "str",
    Field.TYPE_FLOAT: "float",
    Field.TYPE_STRING: "str",
}
TIME_TYPES = {".google.protobuf.Duration": "float", ".google.protobuf.Timestamp": "datetime"}

# The protocol's comments say "empty" or "0" where a record has `None`.
NONE_NOTE = "Where a field's type allows `None`, that stands for no value."

V1_MODULE = """\
# Generated by generate.py.
from memhold._descriptor import load

globals().update(load({!r}))
"""
CATALOGUE_MODULE = """\
# Generated by generate.py.
from typing import Any

TOOLS: list[dict[str, Any]] = {!r}
"""
RECORDS_HEADER = """\
# Generated by generate.py.
import dataclasses
from datetime import datetime
"""


def docstring(text: str) -> str:
    escaped = text.strip().replace("\\", "\\\\").replace('"', '\\"')
    lines = textwrap.wrap(f'"""{escaped}"""', 96, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"    {line}" for line in lines)


class RecordWriter:
    """Writes the source of `records.py`."""

    def __init__(self, parsed: FileDescriptorSet) -> None:
        files = [file for file in parsed.file if file.package == PACKAGE]
        self.messages = {each.name: each for file in files for each in file.message_type}
        self.enums = {each.name: each for file in files for each in file.enum_type}
        self.comments = {name: text for file in files for name, text in comments(file)}
        self.records = {record.message or record.name: record for record in RECORDS}
        self.classes: dict[str, str] = {}

    def module(self) -> str:
        # Writing one class can add the record of a message that it holds.
        while unwritten := [name for name in self.records if name not in self.classes]:
            self.classes[unwritten[0]] = "\n".join(self.class_lines(unwritten[0]))
        return "\n\n\n".join([RECORDS_HEADER.rstrip(), *self.classes.values()]) + "\n"

    def class_lines(self, message: str) -> Iterator[str]:
        record = self.records[message]
        yield f"@dataclasses.dataclass(frozen=True, kw_only=True)\nclass {record.name}:"
        note = NONE_NOTE if "?" in record.required else ""
        yield docstring(f"{self.comments[message]} {note}") + "\n"
        fields = {}
        for field in self.messages[message].field:
            if field.name not in record.left_out.split():
                name = record.renamed.get(field.name, field.name)
                fields[f"{name}_" if keyword.iskeyword(name) else name] = field
        for word in record.required.split():
            name = word.removesuffix("?")
            yield self.field(message, name, fields.pop(name), can_be_none=word.endswith("?"))
        for name, field in fields.items():
            if self.is_text_map(message, field):
                # A dict cannot be hashed, and a record must be.
                default = "dataclasses.field(default_factory=dict, hash=False)"
            elif field.label == Field.LABEL_REPEATED:
                default = "()"
            elif field.type == Field.TYPE_BOOL and not field.HasField("oneof_index"):
                default = "False"
            elif name in record.never_none.split():
                default = '""' if field.type == Field.TYPE_STRING else "0"
            else:
                default = "None"
            yield self.field(message, name, field, can_be_none=default == "None", default=default)

    def field(
        self, message: str, name: str, field: Field, *, can_be_none: bool, default: str = ""
    ) -> str:
        """A field's declaration and its docstring."""
        about = self.comments[f"{message}.{field.name}"]
        held = field.type_name.removeprefix(f".{PACKAGE}.")
        if self.is_text_map(message, field):
            hint = "dict[str, str]"
        elif field.label == Field.LABEL_REPEATED:
            hint = f"tuple[{self.value_type(field)}, ...]"
        else:
            hint = self.value_type(field)
        if field.type == Field.TYPE_ENUM:
            unspecified, *values = (value.name for value in self.enums[held].value)
            words = [each.removeprefix(unspecified.removesuffix("UNSPECIFIED")) for each in values]
            about += f" Its values are `{'`, `'.join(words).lower()}` and `unknown`."
        if field.type_name == ".google.protobuf.Duration":
            about += " It is in seconds."
        if can_be_none:
            hint += " | None"
        if held in self.records and held not in self.classes:
            # The class that it names is further down in the module.
            hint = repr(hint)
        if name != field.name:
            options = f"default={default}, " if default else ""
            default = f"dataclasses.field({options}metadata={{'wire': {field.name!r}}})"
        declaration = f"{name}: {hint} = {default}" if default else f"{name}: {hint}"
        return f"    {declaration}\n{docstring(about)}"

    def is_text_map(self, message: str, field: Field) -> bool:
        return any(
            field.type_name == f".{PACKAGE}.{message}.{entry.name}"
            and entry.options.map_entry
            and all(part.type == Field.TYPE_STRING for part in entry.field)
            for entry in self.messages[message].nested_type
        )

    def value_type(self, field: Field) -> str:
        if field.type != Field.TYPE_MESSAGE:
            return SCALAR_TYPES.get(field.type, "int")
        if field.type_name in TIME_TYPES:
            return TIME_TYPES[field.type_name]
        message = field.type_name.removeprefix(f".{PACKAGE}.")
        if message not in self.messages:
            kinds = "a nested or foreign message, or a map of anything but text"
            sys.exit(f"a record cannot hold {field.name}, {kinds}")
        return self.records.setdefault(message, Record(message)).name


def comments(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    """The comment above each message and each field, by a name such as `Event` or `Event.path`."""
    found = {tuple(each.path): each.leading_comments for each in file.source_code_info.location}
    for index, message in enumerate(file.message_type):
        path = (file.MESSAGE_TYPE_FIELD_NUMBER, index)
        yield message.name, " ".join(found[path].split())
        for at, field in enumerate(message.field):
            comment = found[(*path, message.FIELD_FIELD_NUMBER, at)]
            yield f"{message.name}.{field.name}", " ".join(comment.split())


def merge(parsed: FileDescriptorSet) -> FileDescriptorSet:
    """The imported files, and then all of memhold's as one, which becomes one module."""
    merged = FileDescriptorSet()
    whole = FileDescriptorProto(name="v1.proto", package=PACKAGE, syntax="proto3")
    for file in parsed.file:
        if file.package == PACKAGE:
            whole.message_type.extend(file.message_type)
            whole.enum_type.extend(file.enum_type)
            whole.service.extend(file.service)
        elif file.name != "google/protobuf/descriptor.proto":  # Only the daemon reads the options.
            whole.dependency.append(file.name)
            merged.file.append(file)
            merged.file[-1].ClearField("source_code_info")
    merged.file.append(whole)
    return merged


def protoc(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *map(str, arguments)], check=True)


def generate() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        descriptor = Path(scratch, "descriptor")
        flags = ["--include_imports", "--include_source_info", f"--descriptor_set_out={descriptor}"]
        protoc(f"-I{PROTO}", *flags, *sorted(PROTO.glob("memhold/v1/*.proto")))
        parsed = FileDescriptorSet.FromString(descriptor.read_bytes())
        descriptor.write_bytes(merge(parsed).SerializeToString())
        protoc(f"--descriptor_set_in={descriptor}", f"--pyi_out={scratch}", "v1.proto")
        tools = json.loads((PROTO / "tools.json").read_text(encoding="utf-8"))["tools"]
        files = {
            "catalogue.py": CATALOGUE_MODULE.format(tools),
            "__init__.py": "",
            "v1.py": V1_MODULE.format(descriptor.read_bytes()),
            "v1.pyi": Path(scratch, "v1_pb2.pyi").read_text(),
            "records.py": RecordWriter(parsed).module(),
        }
    OUTPUT.mkdir(exist_ok=True)
    for name, text in files.items():
        # Tests that are running meanwhile may be importing a file that has not changed.
        if not (OUTPUT / name).exists() or (OUTPUT / name).read_bytes() != text.encode():
            (OUTPUT / name).write_bytes(text.encode())


class Generate(BuildHookInterface):  # type: ignore[type-arg]
    """The hook that hatchling runs before it builds a wheel or a source distribution."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source distribution has no `proto/`, and carries the output instead.
        if not (HERE / "PKG-INFO").exists():
            generate()
        build_data["artifacts"].append("/src/memhold/_generated/*.py*")


if __name__ == "__main__":
    generate()
