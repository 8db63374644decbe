"""gem5's packet traces: `gem5`, then protobuf messages, each after its length."""

from collections.abc import Iterator

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined, outlined
from simulator.plugins import Block, Kind, Source, Traits
from traces.file import Stream, TraceFile
from traces.format import StreamFormat
from traces.formats._gem5_requestors import NO_CORE, cores_of
from traces.parsing.columns import BLOCK_RECORDS, LARGEST_SIZE, ColumnPool, Columns, put
from traces.parsing.threads import SplitThreads, with_threads

MAGIC = b"gem5"
BUFFER_BYTES = BLOCK_RECORDS  # a packet gives two records, and is longer than two bytes
TICK, COMMAND, ADDRESS, SIZE, FLAGS, REQUESTOR, PC = range(1, 8)  # a packet's fields
FREQUENCY, NAMES = 3, 4  # the header's
REQUIRED = 1 << TICK | 1 << COMMAND | 1 << ADDRESS | 1 << SIZE
VARINT, LENGTH_DELIMITED = 0, 2
FETCH_FLAG = 0x100

# Commands as gem5 has numbered them since 2022. Responses never appear in a trace, so most traces
# with older numbers are refused.
_REFUSED, _NO_DATA = -1, -2
_KINDS = np.full(64, _REFUSED, np.int8)
_KINDS[[1, 13, 22, 24, 25, 26, 30]] = Kind.LOAD
_KINDS[[4, 16, 27, 32, 34]] = Kind.STORE
_KINDS[[7, 9]] = Kind.WRITEBACK
_KINDS[[8, 10, 11, 12, 17, 18, 20, 28, *range(38, 64)]] = _NO_DATA
_FROM_CACHES = sum(1 << command for command in (7, 8, 9, 10, 17, 22, 24, 25))


class Packets(Struct):
    data: Vector[np.uint8]
    fields: Vector[np.int64]  # of the latest message, by number
    cores: Vector[np.int64]  # by requestor
    heard: Vector[np.bool_]  # whether each requestor has moved data
    at: int = 0
    end: int = 0
    count: int = 0
    commands: int = 0  # a bit for each one seen
    present: int = 0  # a bit for each field seen
    damaged: bool = False


@inlined
def _varint(data: Vector[np.uint8], at: int, end: int) -> tuple[int, int]:
    """A value and the position after it, which is past `end` if it does not finish there."""
    value = 0
    for place in range(min(end - at, 10)):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    return 0, end + 1


@outlined
def _read_fields(packets: Packets, at: int, end: int) -> int:
    """Returns a bit for each field present, or 0 if the message is not all varints."""
    present = packets.fields[FLAGS] = packets.fields[REQUESTOR] = packets.fields[PC] = 0
    while at < end:
        key, at = _varint(packets.data, at, end)
        value, at = _varint(packets.data, at, end)
        if key & 7 != VARINT or at > end:
            return 0
        if 0 <= key >> 3 <= PC:
            packets.fields[key >> 3] = value
            present |= 1 << (key >> 3)
    return present


@compiled
def _decode(packets: Packets, out: Columns) -> int:
    """Returns the rows filled. Stops at a packet that is incomplete or damaged."""
    row, fields = 0, packets.fields
    while True:
        length, start = _varint(packets.data, packets.at, packets.end)
        if not 0 <= length <= packets.end - start:
            return row
        present = _read_fields(packets, start, start + length)
        command, requestor = fields[COMMAND], fields[REQUESTOR]
        kind = _KINDS[command] if 0 <= command < len(_KINDS) else _REFUSED
        in_range = 0 <= fields[SIZE] <= LARGEST_SIZE and fields[TICK] >= 0
        if present & REQUIRED != REQUIRED or kind == _REFUSED or not in_range:
            packets.damaged = True
            return row
        packets.at = start + length
        packets.count += 1
        packets.commands |= 1 << command
        packets.present |= present
        if kind != _NO_DATA:
            requestor = requestor if 0 <= requestor < len(packets.cores) else 0
            packets.heard[requestor] = True
            out.thread[row] = out.thread[row + 1] = packets.cores[requestor]
            out.pc[row] = out.pc[row + 1] = fields[PC]
            row = put(out, row, Kind.TIME, fields[TICK], 1)
            fetches = kind == Kind.LOAD and fields[FLAGS] & FETCH_FLAG != 0
            row = put(
                out, row, Kind.FETCH if fetches else kind, fields[ADDRESS], max(fields[SIZE], 1)
            )


@compiled
def _header_varint(data: Vector[np.uint8], at: int) -> tuple[int, int]:
    return _varint(data, at, len(data))


def _delimited(data: Vector[np.uint8], at: int) -> tuple[Vector[np.uint8], int]:
    length, start = _header_varint(data, at)
    if not 0 <= length <= len(data) - start:
        raise ValueError
    return data[start : start + length], start + length


def _message(data: Vector[np.uint8]) -> Iterator[tuple[int, int | Vector[np.uint8]]]:
    at = 0
    while at < len(data):
        key, at = _header_varint(data, at)
        value, at = (_delimited if key & 7 == LENGTH_DELIMITED else _header_varint)(data, at)
        yield key >> 3, value


class Gem5(StreamFormat):
    """gem5's packet traces, as its memory probe writes them."""

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        return file.head.startswith(MAGIC)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        head = np.frombuffer(bytearray(file.head), np.uint8)
        try:
            header, self.first_packet = _delimited(head, len(MAGIC))
            fields = list(_message(header))
            frequency = int(dict(fields)[FREQUENCY])
            names = [dict(_message(np.asarray(pair))) for key, pair in fields if key == NAMES]
            self.cores = cores_of({int(each[1]): bytes(each[2]) for each in names})
        except (ValueError, KeyError, TypeError):
            frequency = 0
        if frequency <= 0 or not self.recognise(file):
            raise InputError(f"{file.label} does not start with the header of a gem5 packet trace")
        whole = self._packets()
        with file.preview() as stream:  # the last packet may be the first with a PC or a write-back
            for _ in self._decoded(whole, stream):
                pass
        active = self.cores[whole.heard & (self.cores != NO_CORE)]
        self.merged = len(set(active)) > 1
        self.cores[self.cores == NO_CORE] = min(active, default=0)
        self.traits = Traits(
            pcs=bool(whole.present >> PC & 1),
            sizes=True,
            times=True,
            ticks_per_second=frequency,
            filtered=bool(whole.commands & _FROM_CACHES),
        )

    def _packets(self) -> Packets:
        return Packets(
            data=np.empty(BUFFER_BYTES, np.uint8),
            fields=np.zeros(PC + 1, np.int64),
            cores=self.cores,
            heard=np.zeros(len(self.cores), np.bool_),
        )

    def source(self) -> Source:
        if not self.merged:
            return self
        return SplitThreads(self, with_threads(self._columns(), self.traits.pcs))

    def read(self) -> Iterator[Block]:
        return (out.block(count, self.traits.pcs) for out, count in self._columns())

    def _columns(self) -> Iterator[tuple[Columns, int]]:
        with self.file.stream() as stream:
            for decoded in self._decoded(self._packets(), stream):
                self.file.note_progress(stream)
                yield decoded

    def _decoded(self, packets: Packets, stream: Stream) -> Iterator[tuple[Columns, int]]:
        data, kept, pool = packets.data, 0, ColumnPool()
        stream.fill(bytearray(self.first_packet))
        while not packets.damaged and (filled := stream.fill(data[kept:])):
            packets.at, packets.end = 0, kept + filled
            out = pool.take()
            if rows := _decode(packets, out):
                yield out, rows
            kept = packets.end - packets.at
            data[:kept] = data[packets.at : packets.end]
        place = f"{self.file.label}, packet {packets.count + 1}"
        if packets.damaged or kept == len(data):
            raise InputError(
                f"{place}: not a memory request (command {packets.fields[COMMAND]}); the trace is "
                "damaged, holds instructions, or is from a gem5 that numbered commands otherwise"
            )
        if kept:
            raise InputError(f"{place}: the trace is truncated")
