"""Lets Ctrl-C stop a `while` loop that never ends, in code that a user wrote.

Python acts on a signal only between its own instructions, so such a loop asks now and then. A `for`
loop is left alone: it ends by itself, and a check would keep it from being vectorised.
"""

import functools
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import (
    cgutils,
    compiler,
    compiler_machinery,
    ir_utils,
    typed_passes,
    untyped_passes,
)
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.extending import intrinsic, is_jitted

from simulator.compiler.narrowing import RefuseNarrowing

ROUNDS_BETWEEN_CHECKS = 2**14


@intrinsic
def _check_signals(_context: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        rounds = cgutils.alloca_once(builder, cgutils.intp_t)  # zero on entry to the function
        count = builder.add(builder.load(rounds), cgutils.intp_t(1))
        builder.store(count, rounds)
        rest = builder.and_(count, cgutils.intp_t(ROUNDS_BETWEEN_CHECKS - 1))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, rest)):
            python = context.get_python_api(builder)
            prototype = ir.FunctionType(cgutils.int32_t, [])
            check = cgutils.get_or_insert_function(builder.module, prototype, "PyErr_CheckSignals")
            lock = python.gil_ensure()
            raised = builder.call(check, [])
            python.gil_release(lock)
            with builder.if_then(cgutils.is_not_null(builder, raised)):
                context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), lower


@functools.cache
def _interruptible_copy(helper: Any) -> Any:
    """Of a `numba.njit` function. One that was given its signatures cannot be compiled again."""
    if not helper._can_compile:
        return helper
    options = {name: value for name, value in helper.targetoptions.items() if name != "nopython"}
    return numba.njit(helper.py_func, locals=helper.locals, pipeline_class=Interruptible, **options)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _AddChecks(compiler_machinery.FunctionPass):
    _name = "archsim_check_signals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for block in blocks.values():
            for statement in block.find_insts(numba_ir.Assign):
                named = isinstance(statement.value, (numba_ir.Global, numba_ir.FreeVar))
                if named and is_jitted(statement.value.value):
                    statement.value.value = _interruptible_copy(statement.value.value)
        graph = compute_cfg_from_blocks(blocks)
        for label in {header for _, header in graph._find_back_edges()}:
            block = blocks[label]
            if not any(block.find_exprs("iternext")):
                check, done = (block.scope.redefine("$check", block.loc) for _ in range(2))
                function = numba_ir.Global("check", _check_signals, block.loc)
                call = numba_ir.Expr.call(check, (), (), block.loc)
                block.insert_before_terminator(numba_ir.Assign(function, check, block.loc))
                block.insert_before_terminator(numba_ir.Assign(call, done, block.loc))
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


class Interruptible(compiler.CompilerBase):
    """numba's pipeline, with those checks in a function and in the helpers that it names."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_AddChecks, untyped_passes.IRProcessing)
        passes.add_pass_after(RefuseNarrowing, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]
