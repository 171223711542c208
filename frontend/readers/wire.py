"""A look at a Protocol Buffers message whose schema is not known yet."""

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

Fields = dict[int, object]


def top_level_fields(message: bytes) -> Fields:
    """Each field's first value: bytes if it is length-delimited. Empty if this is no message."""
    try:
        fields = UnknownFieldSet(Empty.FromString(message))
    except DecodeError:
        return {}
    backwards = (fields[index] for index in reversed(range(len(fields))))
    return {field.field_number: field.data for field in backwards}


def is_delimited(fields: Fields, number: int) -> bool:
    return isinstance(fields.get(number), bytes)
