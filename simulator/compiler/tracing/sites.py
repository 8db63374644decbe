"""What is known of an access from where it stands in the code: its PC, and the load it needs."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

from numba.core import cgutils, ir, lowering

from simulator.compiler.lowering import WORD

INSTRUCTION_BYTES = 4
MAY_LOAD = {"getitem", "static_getitem", "getattr", "call", "iternext"}


class Site:
    """The statement that numba is lowering now. It does not pass that on, so ask its stack."""

    def __init__(self, builder: Any) -> None:
        frame: Any = sys._getframe()
        while frame.f_code is not lowering.Lower.lower_inst.__code__:
            frame = frame.f_back
        self.builder, self.statement = builder, frame.f_locals["inst"]
        self.function = frame.f_locals["self"].func_ir
        self.name = self.function.func_id.func.__code__.co_qualname
        self._notes = vars(builder.function).setdefault("archsim_sites", {"pcs": 0})

    def __str__(self) -> str:
        return f"{self.name}, line {self.statement.loc.line}"

    def new_pc(self) -> Any:
        """A function's accesses lie one after another, at a place that its name decides."""
        self._notes["pcs"] += 1
        return WORD((zlib.crc32(self.name.encode()) + self._notes["pcs"]) * INSTRUCTION_BYTES)

    def note_load(self, loads: Any) -> None:
        """This statement's value comes from the thread's load number `loads`."""
        self.builder.store(loads, self._latest_load(self.statement))

    def producer(self) -> Any:
        """The number of the latest load that the address was computed from, or 0."""
        latest = WORD(0)
        for statement in self._sources():
            load = self.builder.load(self._latest_load(statement))
            latest = self.builder.select(self.builder.icmp_signed(">", load, latest), load, latest)
        return latest

    def _latest_load(self, statement: Any) -> Any:
        """A variable that stays 0, and so costs nothing, unless the statement loads."""
        if id(statement) not in self._notes:
            self._notes[id(statement)] = cgutils.alloca_once(self.builder, WORD)
        return self._notes[id(statement)]

    def _sources(self) -> Iterator[Any]:
        """The statements of this function whose values flow into the address."""
        assignments: dict[str, list[Any]] = {}
        for block in self.function.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                assignments.setdefault(assignment.target.name, []).append(assignment)
        names = _operands(self.statement)
        for name in names:  # grows as it is followed back
            for assignment in assignments.get(name, ()):
                if getattr(assignment.value, "op", None) in MAY_LOAD:
                    yield assignment
                names += [new for new in _operands(assignment) if new not in names]


def _operands(statement: Any) -> list[str]:
    if not isinstance(statement, ir.Assign):  # a store, whose value is no part of its address
        return [each.name for each in statement.list_vars() if each is not statement.value]
    if isinstance(statement.value, ir.Expr):
        return [each.name for each in statement.value.list_vars()]
    return [statement.value.name] if isinstance(statement.value, ir.Var) else []
