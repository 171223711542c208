from runner.proto import mace_pb2 as _mace_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NetDef(_message.Message):
    __slots__ = ("name", "op", "version", "arg", "tensors", "mem_arena", "input_info", "output_info")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ARG_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    MEM_ARENA_FIELD_NUMBER: _ClassVar[int]
    INPUT_INFO_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_INFO_FIELD_NUMBER: _ClassVar[int]
    name: str
    op: _containers.RepeatedCompositeFieldContainer[OperatorDef]
    version: str
    arg: _containers.RepeatedCompositeFieldContainer[_mace_pb2.Argument]
    tensors: _containers.RepeatedCompositeFieldContainer[_mace_pb2.ConstTensor]
    mem_arena: MemoryArena
    input_info: _containers.RepeatedCompositeFieldContainer[_mace_pb2.InputOutputInfo]
    output_info: _containers.RepeatedCompositeFieldContainer[_mace_pb2.InputOutputInfo]
    def __init__(self, name: _Optional[str] = ..., op: _Optional[_Iterable[_Union[OperatorDef, _Mapping]]] = ..., version: _Optional[str] = ..., arg: _Optional[_Iterable[_Union[_mace_pb2.Argument, _Mapping]]] = ..., tensors: _Optional[_Iterable[_Union[_mace_pb2.ConstTensor, _Mapping]]] = ..., mem_arena: _Optional[_Union[MemoryArena, _Mapping]] = ..., input_info: _Optional[_Iterable[_Union[_mace_pb2.InputOutputInfo, _Mapping]]] = ..., output_info: _Optional[_Iterable[_Union[_mace_pb2.InputOutputInfo, _Mapping]]] = ...) -> None: ...

class OperatorDef(_message.Message):
    __slots__ = ("input", "output", "name", "type", "arg", "output_shape", "output_type", "mem_id")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ARG_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SHAPE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TYPE_FIELD_NUMBER: _ClassVar[int]
    MEM_ID_FIELD_NUMBER: _ClassVar[int]
    input: _containers.RepeatedScalarFieldContainer[str]
    output: _containers.RepeatedScalarFieldContainer[str]
    name: str
    type: str
    arg: _containers.RepeatedCompositeFieldContainer[_mace_pb2.Argument]
    output_shape: _containers.RepeatedCompositeFieldContainer[_mace_pb2.OutputShape]
    output_type: _containers.RepeatedScalarFieldContainer[int]
    mem_id: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, input: _Optional[_Iterable[str]] = ..., output: _Optional[_Iterable[str]] = ..., name: _Optional[str] = ..., type: _Optional[str] = ..., arg: _Optional[_Iterable[_Union[_mace_pb2.Argument, _Mapping]]] = ..., output_shape: _Optional[_Iterable[_Union[_mace_pb2.OutputShape, _Mapping]]] = ..., output_type: _Optional[_Iterable[int]] = ..., mem_id: _Optional[_Iterable[int]] = ...) -> None: ...

class MemoryArena(_message.Message):
    __slots__ = ("mem_block",)
    MEM_BLOCK_FIELD_NUMBER: _ClassVar[int]
    mem_block: _containers.RepeatedCompositeFieldContainer[MemoryBlock]
    def __init__(self, mem_block: _Optional[_Iterable[_Union[MemoryBlock, _Mapping]]] = ...) -> None: ...

class MemoryBlock(_message.Message):
    __slots__ = ("mem_id", "device_type", "mem_type", "x", "y")
    MEM_ID_FIELD_NUMBER: _ClassVar[int]
    DEVICE_TYPE_FIELD_NUMBER: _ClassVar[int]
    MEM_TYPE_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    mem_id: int
    device_type: int
    mem_type: int
    x: int
    y: int
    def __init__(self, mem_id: _Optional[int] = ..., device_type: _Optional[int] = ..., mem_type: _Optional[int] = ..., x: _Optional[int] = ..., y: _Optional[int] = ...) -> None: ...
