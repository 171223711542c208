from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Program(_message.Message):
    __slots__ = ("blocks",)
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    blocks: _containers.RepeatedCompositeFieldContainer[Block]
    def __init__(self, blocks: _Optional[_Iterable[_Union[Block, _Mapping]]] = ...) -> None: ...

class Block(_message.Message):
    __slots__ = ("index", "parent", "variables", "operators")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    OPERATORS_FIELD_NUMBER: _ClassVar[int]
    index: int
    parent: int
    variables: _containers.RepeatedCompositeFieldContainer[Variable]
    operators: _containers.RepeatedCompositeFieldContainer[Operator]
    def __init__(self, index: _Optional[int] = ..., parent: _Optional[int] = ..., variables: _Optional[_Iterable[_Union[Variable, _Mapping]]] = ..., operators: _Optional[_Iterable[_Union[Operator, _Mapping]]] = ...) -> None: ...

class TensorHeader(_message.Message):
    __slots__ = ("element_type", "shape")
    ELEMENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    element_type: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, element_type: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Variable(_message.Message):
    __slots__ = ("name", "type", "persistable")
    class Dense(_message.Message):
        __slots__ = ("tensor", "lod_level")
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        LOD_LEVEL_FIELD_NUMBER: _ClassVar[int]
        tensor: TensorHeader
        lod_level: int
        def __init__(self, tensor: _Optional[_Union[TensorHeader, _Mapping]] = ..., lod_level: _Optional[int] = ...) -> None: ...
    class Type(_message.Message):
        __slots__ = ("kind", "dense")
        KIND_FIELD_NUMBER: _ClassVar[int]
        DENSE_FIELD_NUMBER: _ClassVar[int]
        kind: int
        dense: Variable.Dense
        def __init__(self, kind: _Optional[int] = ..., dense: _Optional[_Union[Variable.Dense, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PERSISTABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: Variable.Type
    persistable: bool
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[Variable.Type, _Mapping]] = ..., persistable: _Optional[bool] = ...) -> None: ...

class Operator(_message.Message):
    __slots__ = ("inputs", "outputs", "type", "attributes")
    class Slot(_message.Message):
        __slots__ = ("name", "variables")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VARIABLES_FIELD_NUMBER: _ClassVar[int]
        name: str
        variables: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., variables: _Optional[_Iterable[str]] = ...) -> None: ...
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Operator.Slot]
    outputs: _containers.RepeatedCompositeFieldContainer[Operator.Slot]
    type: str
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    def __init__(self, inputs: _Optional[_Iterable[_Union[Operator.Slot, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Operator.Slot, _Mapping]]] = ..., type: _Optional[str] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ...) -> None: ...

class Scalar(_message.Message):
    __slots__ = ("type", "boolean", "integer", "real")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    BOOLEAN_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    type: int
    boolean: bool
    integer: int
    real: float
    def __init__(self, type: _Optional[int] = ..., boolean: _Optional[bool] = ..., integer: _Optional[int] = ..., real: _Optional[float] = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("name", "type", "int_value", "float_value", "string_value", "ints", "floats", "strings", "bool_value", "bools", "long_value", "longs", "doubles", "variable", "variables", "double_value", "scalar", "scalars")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    FLOAT_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    INTS_FIELD_NUMBER: _ClassVar[int]
    FLOATS_FIELD_NUMBER: _ClassVar[int]
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOLS_FIELD_NUMBER: _ClassVar[int]
    LONG_VALUE_FIELD_NUMBER: _ClassVar[int]
    LONGS_FIELD_NUMBER: _ClassVar[int]
    DOUBLES_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    SCALARS_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: int
    int_value: int
    float_value: float
    string_value: str
    ints: _containers.RepeatedScalarFieldContainer[int]
    floats: _containers.RepeatedScalarFieldContainer[float]
    strings: _containers.RepeatedScalarFieldContainer[str]
    bool_value: bool
    bools: _containers.RepeatedScalarFieldContainer[bool]
    long_value: int
    longs: _containers.RepeatedScalarFieldContainer[int]
    doubles: _containers.RepeatedScalarFieldContainer[float]
    variable: str
    variables: _containers.RepeatedScalarFieldContainer[str]
    double_value: float
    scalar: Scalar
    scalars: _containers.RepeatedCompositeFieldContainer[Scalar]
    def __init__(self, name: _Optional[str] = ..., type: _Optional[int] = ..., int_value: _Optional[int] = ..., float_value: _Optional[float] = ..., string_value: _Optional[str] = ..., ints: _Optional[_Iterable[int]] = ..., floats: _Optional[_Iterable[float]] = ..., strings: _Optional[_Iterable[str]] = ..., bool_value: _Optional[bool] = ..., bools: _Optional[_Iterable[bool]] = ..., long_value: _Optional[int] = ..., longs: _Optional[_Iterable[int]] = ..., doubles: _Optional[_Iterable[float]] = ..., variable: _Optional[str] = ..., variables: _Optional[_Iterable[str]] = ..., double_value: _Optional[float] = ..., scalar: _Optional[_Union[Scalar, _Mapping]] = ..., scalars: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ...) -> None: ...
