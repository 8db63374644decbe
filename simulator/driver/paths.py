"""Hands a core a recording's paths as they are, for as long as it can follow them."""

from collections.abc import Iterator

from simulator.compiler import Rows
from simulator.engine.core.state import Core
from simulator.engine.fastpath.plans import Plan
from simulator.plugins.paths import LONGEST_CODE_BLOCK, CodePath, Columns, expanded
from simulator.records import Block


class PathReader(Iterator[Block]):
    """As an iterator it gives the records of all that the core has not yet taken."""

    def __init__(self, pieces: Iterator[Block | CodePath], core: Core) -> None:
        self._pieces, self._core = pieces, core
        self._given: CodePath | None = None
        self._blocks: Iterator[Block] = iter(())  # of a piece that is being expanded
        self._ahead: Block | None = None

    def __next__(self) -> Block:
        while (block := self._next_expanded()) is None:
            self._blocks = expanded([self._take_back() or next(self._pieces)])
        return block

    def give_path(self) -> Block | None:
        """If a path comes next, give it to the core, and return the room for its records."""
        path, self._ahead = self._core.path, self._next_expanded()
        if self._ahead is not None or not self._core.filter.follows_paths:
            return None
        piece = self._take_back() or next(self._pieces, None)
        if not isinstance(piece, CodePath) or not self._has_plans_for(piece):
            self._blocks = expanded([] if piece is None else [piece])
            return None
        self._given, path.done, path.used = piece, 0, 0
        _, path.code, path.blocks, path.numbers, path.addresses = piece
        if len(path.plans) < len(piece.blocks):
            plans = Rows(Plan, 2 * len(piece.blocks))
            plans.words[: len(path.plans)] = path.plans.words
            path.plans = plans
        return path.expansion.block()

    def _has_plans_for(self, piece: CodePath) -> bool:
        """A core's plans are for the first code that it was given."""
        path = self._core.path
        if not len(path.plans):
            path.program, path.expansion = piece.program, Columns.empty(LONGEST_CODE_BLOCK)
        return path.program == piece.program

    def _next_expanded(self) -> Block | None:
        block, self._ahead = self._ahead, None
        return next(self._blocks, None) if block is None else block

    def _take_back(self) -> CodePath | None:
        """What the core has left of the path that it was given."""
        path, given, self._given = self._core.path, self._given, None
        if given is None or path.done == len(path.numbers):
            return None
        path.loaded = False
        return given.after(path.done, path.used)
