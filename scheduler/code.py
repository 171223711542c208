"""Object code, loaded into this process."""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from runner.frontend.graph.tensor import Array

# ctypes releases the GIL for the length of the call.
_ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int64)


class Code:
    """Routines, by name. They stay loaded while this object lives."""

    def __init__(self, objects: Mapping[str, Array]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        module = llvm.parse_assembly("", llvm.create_context())
        self._engine = llvm.create_mcjit_compiler(module, machine)
        for code in objects.values():
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.tobytes()))
        self._engine.finalize_object()
        self.addresses: dict[str, int] = {
            name: self._engine.get_function_address(name) for name in objects
        }

    def function(self, name: str) -> Callable[[ctypes.c_void_p], int]:
        return _ROUTINE(self.addresses[name])


def address_of(function: Any) -> int:
    """Of a function from a shared library."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0
