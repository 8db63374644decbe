"""From the tool's frames to the program's code and its path."""

import contextlib
import itertools
import logging
import os
import re
import signal
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from simulator.compiler import Table, Vector, compiled
from simulator.plugins import BRANCH_SHIFT, FIELD_MASK, Block, BranchKind, Kind
from traces.code import ACCESSES, Code, Stretch
from traces.recording.process import Valgrind
from traces.recording.tool.protocol import ENCODING_BYTES, ENTRY, MAPPING, Entry, Frame

log = logging.getLogger("archsim.traces")

STRETCH_BYTES = 2**20
CUT_FIRST, CUT_LAST, SPARE_BLOCKS = range(3)  # numbers for the code blocks that a region cuts
ENDLESS = 2**62
AVX_512_PREFIX = "0x62"


class Mapping(NamedTuple):
    """Addresses from `start` to `end` hold a file from `offset` on."""

    start: int
    end: int
    offset: int
    path: str


@compiled
def _split(
    blocks: Table[np.int64],
    words: Vector[np.uint64],
    numbers: Vector[np.uint32],
    addresses: Vector[np.uint64],
) -> int:
    """Separate code blocks' numbers from addresses. Count the blocks, or give -1 for nonsense."""
    at = count = 0
    while at < len(words):
        number = np.int64(words[at])
        if not 0 <= number < len(blocks) or at + blocks[number, ACCESSES] >= len(words):
            return -1
        numbers[count] = number
        for word in range(at + 1, at + 1 + blocks[number, ACCESSES]):
            addresses[word - count - 1] = words[word]
        at, count = at + 1 + blocks[number, ACCESSES], count + 1
    return count


class Stream:
    """One recording. `code` and `mappings` grow as its stretches are read."""

    def __init__(self, valgrind: Valgrind, fast_forward: int = 0, limit: int | None = None) -> None:
        from traces.recording.x86 import Decoder

        self.valgrind, self.fast_forward, self.limit = valgrind, fast_forward, limit
        self.code = Code()
        self.code.add_blocks(np.zeros((SPARE_BLOCKS, 3), np.int64))
        self.mappings: dict[Mapping, None] = {}  # in the order of their latest use
        self._name, self._decode = valgrind.words[0], Decoder()
        self._entries: list[NDArray[np.uint8]] = []
        self._pieces: list[NDArray[np.uint8]] = []
        self._runs: list[NDArray[np.uint8]] = []
        self._early = 0  # instructions that the tool records before the region
        self._seen: set[Frame] = set()

    def stretches(self) -> Generator[Stretch]:
        """Run the program, and stop it at the limit or when the iterator is closed."""
        wanted = whole = ENDLESS if self.limit is None else self.limit
        with contextlib.closing(self._all_stretches()) as stretches:
            for stretch in stretches:
                count = self.code.instructions(stretch.numbers)
                if not count:
                    yield stretch
                if count <= self._early:
                    self._early -= count
                    continue
                if self._early:
                    stretch = self.code.cut(stretch, self._early, False, CUT_FIRST)
                    count, self._early = count - self._early, 0
                if count > wanted:
                    stretch = self.code.cut(stretch, wanted, True, CUT_LAST)
                yield stretch
                if (wanted := wanted - count) <= 0:
                    return
        self._explain_ending()
        if wanted == whole:
            log.warning("%s ended within the fast-forward, so the trace is empty", self._name)

    def _all_stretches(self) -> Generator[Stretch]:
        waiting = 0
        frames = self.valgrind.frames(min(self.fast_forward, ENDLESS), SPARE_BLOCKS)
        with contextlib.closing(frames):
            for message in frames:
                if message:
                    self._receive(*message)
                    waiting += len(message[2]) * (message[0] == Frame.RUN)
                if waiting >= STRETCH_BYTES or not message:
                    yield self._take_stretch()
                    waiting = 0
        if waiting:
            yield self._take_stretch()

    def _receive(self, frame: Frame, value: int, data: NDArray[np.uint8]) -> None:
        if frame == Frame.RUN:
            # Code may arrive in pieces, but all that precedes a run is whole.
            self._entries += self._pieces
            self._pieces = []
            self._runs.append(data)
        elif frame == Frame.CODE:
            self._pieces.append(data)
        elif frame == Frame.MAPPING:
            start, end, offset = data[: MAPPING.itemsize].view(MAPPING).item()
            mapping = Mapping(start, end, offset, os.fsdecode(data[MAPPING.itemsize :].tobytes()))
            self.mappings[mapping] = self.mappings.pop(mapping, None)
        elif frame == Frame.RECORDING:
            self._early += value
        elif frame == Frame.CHILD and frame not in self._seen:
            log.warning(
                "%s starts child processes, which are left out; in a script, put `exec` before "
                "the program to record",
                self._name,
            )
        elif frame == Frame.THREAD:
            raise InputError(
                f"{self._name} starts threads, which archsim cannot record yet; run it with one "
                "thread, or trace it with DynamoRIO's drmemtrace"
            )
        self._seen.add(frame)

    def _take_stretch(self) -> Stretch:
        if self._entries:
            self._add_code(np.concatenate(self._entries).view(ENTRY))
            self._entries = []
        words = np.concatenate([np.empty(0, np.uint8), *self._runs]).view(np.uint64)
        self._runs = []
        numbers, addresses = np.empty(len(words), np.uint32), np.empty_like(words)
        if (count := _split(self.code.blocks, words, numbers, addresses)) < 0:
            raise InputError(f"the recording of {self._name} names code that does not exist")
        return Stretch(numbers[:count], addresses[: len(words) - count])

    def _add_code(self, entries: NDArray[np.void]) -> None:
        is_record = entries["kind"] <= Entry.FETCH
        records = self._records(entries[is_record])
        # For each entry, the records before it and the first record of its translation.
        end = np.cumsum(is_record)
        first = np.maximum.accumulate(np.where(entries["kind"] == Entry.BEGIN, end, 0))
        exits = entries["kind"] == Entry.EXIT
        first, end = first[exits], end[exits]
        last = records[end - 1]
        leaves = entries["address"][exits] != last.address + last.size
        taken = leaves & (last.kind == Kind.BRANCH_NOT_TAKEN)
        known = len(self.code.records)
        self.code.add_records(records)
        self.code.add_blocks(np.column_stack([known + first, end - first, taken]))

    def _records(self, entries: NDArray[np.void]) -> Block:
        kind = entries["kind"].astype(np.uint8)
        fetches = kind == Kind.FETCH
        encodings = entries["encoding"][fetches].view(f"V{ENCODING_BYTES}").ravel().tolist()
        values = itertools.chain.from_iterable(map(self._decode, encodings))
        decoded = np.fromiter(values, np.uint64).reshape(-1, 3)
        own, instruction, addressing = decoded[np.cumsum(fetches) - 1].T
        registers = np.where(fetches, own, addressing * (kind == Kind.LOAD))
        instruction = (instruction * fetches).astype(np.uint8)
        conditional = instruction >> BRANCH_SHIFT & FIELD_MASK == BranchKind.CONDITIONAL
        kind[conditional] = Kind.BRANCH_NOT_TAKEN
        size = entries["size"].astype(np.uint16)
        return Block(kind, entries["address"], size, registers=registers, instruction=instruction)

    def _explain_ending(self) -> None:
        name, status, said = self._name, self.valgrind.status or 0, self.valgrind.log.strip()
        unknown = re.findall(r"unhandled instruction bytes: (.*)", said)
        if status == -signal.SIGILL and unknown and unknown[-1].startswith(AVX_512_PREFIX):
            raise InputError(
                f"{name} uses AVX-512, which valgrind cannot run; build it without, as with "
                "-mno-avx512f or -march=x86-64-v3"
            )
        if status == -signal.SIGILL and unknown:
            raise InputError(f"{name} has an instruction that valgrind cannot run: {unknown[-1]}")
        if Frame.END not in self._seen and status != -signal.SIGKILL:
            raise InputError(f"valgrind could not run {name}" + f":\n{said}" * bool(said))
        if status < 0:
            cause = signal.strsignal(-status)
            log.warning("%s died of signal %d (%s); its trace ends there", name, -status, cause)
        elif status:
            log.warning("%s exited with status %d; its trace is kept", name, status)
