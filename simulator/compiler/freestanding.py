"""Numba functions as an object file that needs neither Python nor a C library.

Every argument, result and pointer is an int64. The recorder's valgrind tool is built so.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import int64, types
from numba.extending import intrinsic, register_jitable

WORD = ir.IntType(64)
_EXTERNAL = "external."  # keeps these names apart from the symbols of this process

native = register_jitable(_nrt=False, error_model="numpy")


def _symbol(builder: Any, name: str) -> Any:
    name = _EXTERNAL + name
    llvm.add_symbol(name, 1)  # numba links what it compiles, though this never runs here
    declared = builder.module.globals.get(name)
    return declared or ir.Function(builder.module, ir.FunctionType(WORD, []), name)


@intrinsic(prefer_literal=True)
def call(_typing: Any, name: Any, *arguments: Any) -> Any:
    """`call("name", ...)`: a C function whose arguments and result pass in integer registers."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        words = [
            context.cast(builder, builder.extract_value(values[1], position), given, int64)
            for position, given in enumerate(arguments)
        ]
        pointer = ir.FunctionType(WORD, [WORD] * len(words)).as_pointer()
        return builder.call(builder.bitcast(_symbol(builder, name.literal_value), pointer), words)

    return int64(name, types.StarArgTuple.from_types(arguments)), emit


@intrinsic(prefer_literal=True)
def address_of(_typing: Any, name: Any) -> Any:
    """`address_of("name")`: where the linker puts a function or variable."""

    def emit(_context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        return builder.ptrtoint(_symbol(builder, name.literal_value), WORD)

    return int64(name), emit


@intrinsic(prefer_literal=True)
def text(_typing: Any, literal: Any) -> Any:
    """`text("words")`: the address of a C string."""

    def emit(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        constant = context.insert_const_string(builder.module, literal.literal_value)
        return builder.ptrtoint(constant, WORD)

    return int64(literal), emit


@intrinsic
def view(_typing: Any, _address: Any, structure: Any) -> Any:
    """`view(address, dtype)`: the structure at an address, with its fields as attributes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return structure.dtype(int64, structure), emit


def compile_object(
    functions: Iterable[Callable[..., int]], assembly: str, exports: Collection[str]
) -> bytes:
    """An ELF object of C functions with these functions' names, and of some LLVM assembly."""
    module = llvm.parse_assembly(assembly)
    for function in functions:
        signature = int64(*[int64] * function.__code__.co_argcount)
        compiled = numba.cfunc(signature, error_model="numpy", _nrt=False)(function)
        # Once the body is inlined, the wrapper's report of exceptions to Python is dead code.
        part = llvm.parse_assembly(compiled.inspect_llvm().replace("noinline", "nounwind"))
        for value in [*part.functions, *part.global_variables]:
            if value.name == compiled.native_name:
                value.name = function.__name__
            elif value.is_declaration:
                value.name = value.name.removeprefix(_EXTERNAL)
            else:
                value.linkage = "internal"
        module.link_in(part)
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name not in exports:
            value.linkage = "internal"
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(reloc="pic", codemodel="small", opt=2)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
