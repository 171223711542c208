"""Adds a metadata entry to a .tflite file without rewriting any of it.

A flatbuffer's offsets point forwards. So a new root table goes in front of the old file, whole, and
points into it. Fields that this version of the schema does not know come along unharmed.
"""

from collections.abc import Sequence

import flatbuffers
import tflite

from runner.frontend.errors import UnsupportedError

_ALIGNMENT = 16
# Slots of the Model table. All but the version hold offsets.
_VERSION, _BUFFERS, _METADATA = 0, 4, 6


def with_metadata(content: bytes, name: str, data: bytes) -> bytes:
    """An entry of the same name is replaced."""
    model = tflite.Model.GetRootAs(content)
    buffers = [model.Buffers(number) for number in range(model.BuffersLength())]
    if any(buffer.Offset() > 1 for buffer in buffers):
        raise UnsupportedError("the weights lie outside the flatbuffer, so it cannot be extended")
    entries = [model.Metadata(number) for number in range(model.MetadataLength())]
    builder = flatbuffers.Builder(len(content) + len(data) + 1024)

    def aligned_bytes(raw: bytes) -> int:
        builder.Prep(_ALIGNMENT, len(raw))
        return builder.CreateByteVector(raw)

    def vector(items: Sequence[int]) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    # The builder counts from the end, and a vector's bytes follow its four-byte length.
    old_start = aligned_bytes(content) - 4
    payload = aligned_bytes(data)
    tflite.BufferStart(builder)
    tflite.BufferAddData(builder, payload)
    new_buffer = tflite.BufferEnd(builder)
    text = builder.CreateString(name)
    tflite.MetadataStart(builder)
    tflite.MetadataAddName(builder, text)
    tflite.MetadataAddBuffer(builder, len(buffers))
    new_entry = tflite.MetadataEnd(builder)

    root = model._tab
    vtable = root.Pos - root.Get(flatbuffers.number_types.SOffsetTFlags, root.Pos)
    slots = root.Get(flatbuffers.number_types.VOffsetTFlags, vtable) // 2 - 2
    fields = {
        slot: old_start - root.Indirect(root.Pos + position)
        for slot in range(_VERSION + 1, slots)
        if (position := root.Offset(4 + 2 * slot))
    }
    kept = [entry for entry in entries if entry.Name() != name.encode()]
    fields[_BUFFERS] = vector([*(old_start - each._tab.Pos for each in buffers), new_buffer])
    fields[_METADATA] = vector([*(old_start - each._tab.Pos for each in kept), new_entry])
    builder.StartObject(max(fields) + 1)
    builder.PrependUint32Slot(_VERSION, model.Version(), 0)
    for slot, target in fields.items():
        builder.PrependUOffsetTRelativeSlot(slot, target, 0)
    builder.Finish(builder.EndObject(), b"TFL3")
    return bytes(builder.Output())
