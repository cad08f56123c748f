"""Protobuf message classes from a table, so that installing needs no compiler."""

import re
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from research.backends.shared.engines.link import MAX_MESSAGE_BYTES, BadMessage

_Field = descriptor_pb2.FieldDescriptorProto
# As in `7 reward float`, `1 data float[]`, `2 agents string->Agent`, or `3 png bytes|data` in a oneof.
_ENTRY = re.compile(
    r"(?P<number>\d+) (?P<name>\w+) ((?P<key>\w+)->)?(?P<type>\w+)(?P<list>\[])?(\|(?P<oneof>\w+))?"
)
GRPC_OPTIONS = (("grpc.max_receive_message_length", MAX_MESSAGE_BYTES), ("grpc.max_send_message_length", -1))


def compile_schema(package: str, messages: Mapping[str, str], enums: Mapping[str, str]) -> SimpleNamespace:
    """Builds protobuf message classes from tables.

    A message is its fields, apart by semicolons, and an enum the names of its values from 0.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    for name, values in enums.items():
        file.enum_type.add(
            name=name, value=[{"name": word, "number": n} for n, word in enumerate(values.split())]
        )

    def add_field(message: Any, number: int, name: str, type_name: str, **more: Any) -> None:
        if type_name[0].isupper():
            more |= {
                "type": _Field.TYPE_ENUM if type_name in enums else _Field.TYPE_MESSAGE,
                "type_name": f".{package}.{type_name}",
            }
        else:
            more["type"] = f"TYPE_{type_name.upper()}"
        message.field.add(name=name, number=number, **{"label": _Field.LABEL_OPTIONAL, **more})

    for title, table in messages.items():
        message = file.message_type.add(name=title)
        for entry in _ENTRY.finditer(table):
            name = entry["name"]
            type_name = entry["type"]
            more: dict[str, Any] = {}
            if entry["key"]:
                words = (word[0].upper() + word[1:] for word in name.split("_"))
                pair = message.nested_type.add(name=f"{''.join(words)}Entry", options={"map_entry": True})
                add_field(pair, 1, "key", entry["key"])
                add_field(pair, 2, "value", type_name)
                type_name = f"{title}.{pair.name}"
            if entry["key"] or entry["list"]:
                more["label"] = _Field.LABEL_REPEATED
            if entry["oneof"]:  # No message here has two.
                more["oneof_index"] = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name=entry["oneof"])
            add_field(message, int(entry["number"]), name, type_name, **more)
    pool = descriptor_pool.DescriptorPool()
    described = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return SimpleNamespace(**{title: message_factory.GetMessageClass(described[title]) for title in messages})


def parsed(message_class: Any, payload: bytes) -> Any:
    try:
        return message_class.FromString(payload)
    except DecodeError:
        raise BadMessage(
            f"its {len(payload):,} bytes are not a {message_class.__name__} of the protocol."
        ) from None


def float_bytes(message: Any, count: int) -> bytes:
    """Returns the bytes of the `count` floats in a message's field 1, far faster than one by one."""
    start = _header_bytes(count)
    return message.SerializeToString()[start : start + 4 * count]


@cache
def _header_bytes(count: int) -> int:
    """The length of a field's header: a tag, and the field's length in groups of seven bits."""
    return 1 + -(-(4 * count).bit_length() // 7)
