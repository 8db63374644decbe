"""Refuses to store a float where a user declared an integer. numba would drop its fraction."""

from typing import Any

from numba import types
from numba.core import compiler_machinery, errors, ir

NARROWING = "a float cannot be stored in an integer: use int(), or declare a float"


def _element(kind: Any) -> Any:
    kind = kind.type if isinstance(kind, types.Optional) else kind
    return kind.dtype if isinstance(kind, types.Array) else kind


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=True)
class RefuseNarrowing(compiler_machinery.AnalysisPass):
    _name = "archsim_refuse_narrowing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for store in block.find_insts((ir.SetAttr, ir.SetItem, ir.StaticSetItem)):
                place = _element(state.typemap[store.target.name])
                if isinstance(store, ir.SetAttr):
                    place = state.typingctx.resolve_getattr(place, store.attr)
                is_float = isinstance(_element(state.typemap[store.value.name]), types.Float)
                if is_float and isinstance(place, (types.Integer, types.Boolean)):
                    raise errors.TypingError(NARROWING, store.loc)
        return False
