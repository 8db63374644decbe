"""An out-of-order core, cycle by cycle, with real queues. It shares no code with the engine.

In each cycle it retires, issues oldest first, and then fetches and dispatches. A place that one of
these frees can be taken in the same cycle. An instruction's loads and stores follow it into their
queues; if one must wait for room, it holds dispatch up and then takes a slot of its own.
"""

import collections
import dataclasses
from math import inf

LINE = 64
INTEGER, MULTIPLY, DIVIDE, FLOAT, FLOAT_DIVIDE = range(5)


@dataclasses.dataclass
class Instruction:
    pc: int
    operation: int = INTEGER
    reads: tuple = ()
    writes: tuple = ()
    loads: tuple = ()  # (address, the registers that it needs), or None for those of `reads`
    stores: tuple = ()  # addresses
    taken: bool | None = None  # if it is a branch


@dataclasses.dataclass(eq=False)
class Slot:
    """Of the reorder buffer."""

    instruction: Instruction
    earliest: int
    producers: list
    unqueued: list  # its accesses that have yet to enter their queues
    accesses: list = dataclasses.field(default_factory=list)
    issued: float = inf
    done: float = inf


@dataclasses.dataclass(eq=False)
class Access:
    slot: Slot
    address: int
    writes: bool
    needs: tuple | None = None
    producers: list | None = None
    earliest: float = inf
    source: "Access | None" = None  # the store that a load takes its value from
    begun: bool = False
    done: float = inf


class Cache:
    """LRU and write-back. A line takes its way when it is asked for, and holds its arrival."""

    def __init__(self, settings, below, memory_latency):
        self.ways, self.latency, self.below = settings.ways, settings.latency, below
        self.sets = [collections.OrderedDict() for _ in range(settings.sets)]
        self.mshrs = [0] * settings.mshrs  # when each is free
        self.memory_latency, self.dirty, self.misses = memory_latency, set(), 0

    def has(self, line):
        return line in self.sets[line % len(self.sets)]

    def access(self, line, cycle, writes=False, whole=False):
        """When its data is there."""
        lines, cycle = self.sets[line % len(self.sets)], cycle + self.latency
        if line not in lines:
            self.misses += 1
            lines[line] = cycle if whole else self.fill(line, cycle)
        lines.move_to_end(line)
        self.dirty |= {line} if writes else set()
        if len(lines) > self.ways:
            victim, _ = lines.popitem(last=False)
            if victim in self.dirty and self.below:
                self.below.access(victim, cycle, writes=True, whole=True)
            self.dirty.discard(victim)
        return max(cycle, lines[line])

    def fill(self, line, cycle):
        self.mshrs.sort()
        cycle = max(cycle, self.mshrs[0])
        self.mshrs[0] = (
            self.below.access(line, cycle) if self.below else cycle + self.memory_latency
        )
        return self.mshrs[0]


class Core:
    def __init__(self, machine, memory_latency, program, fetches=True):
        core = self.settings = machine.core
        below = machine.l2 and Cache(machine.l2, None, memory_latency)
        self.l1 = Cache(machine.l1d, below, memory_latency)
        self.latencies = [1, core.multiply_latency, core.divide_latency]
        self.latencies += [core.float_latency, core.float_divide_latency]
        self.program, self.fetches = collections.deque(program), fetches
        self.fetched, self.buffer = collections.deque(), collections.deque()
        self.scheduler, self.loads, self.stores = [], [], collections.deque()
        self.blocked = collections.deque()  # misses that wait for an MSHR
        self.writers, self.named, self.renamed = {}, set(), 0
        self.counters = collections.defaultdict(lambda: 1)
        self.mispredicted = None
        self.cycle = self.divider_free = self.mispredictions = self.forwarded = 0

    def run(self):
        while True:
            self.used = collections.Counter()
            self.send_blocked()
            self.retire()
            if not (self.program or self.fetched or self.buffer or self.stores):
                return self
            for slot in self.buffer:
                self.advance(slot)
            self.fetch()
            while self.dispatch():
                self.advance(self.buffer[-1])
                self.fetch()
            self.cycle += 1

    def has(self, limit):
        return self.used[limit] < (getattr(self.settings, limit) or inf)

    def fetch(self):
        core = self.settings
        if self.mispredicted:
            branch = self.mispredicted[1]
            if branch is None or self.cycle < branch.done + core.misprediction_penalty:
                return
            self.mispredicted = None
        while self.program and len(self.fetched) < core.fetch_queue:
            if self.mispredicted or (self.fetches and not self.has("fetch_width")):
                return
            instruction = self.program.popleft()
            self.fetched.append(instruction)
            self.used["fetch_width"] += inf if instruction.taken else 1
            if instruction.taken is not None and core.branch_predictor == "bimodal":
                counter = self.counters[instruction.pc]
                self.counters[instruction.pc] = min(max(counter + 2 * instruction.taken - 1, 0), 3)
                if (counter >= 2) != instruction.taken:
                    self.mispredicted = [instruction, None]
                    self.mispredictions += 1

    def dispatch(self):
        """An instruction, or what is left of one. False if nothing can go."""
        core = self.settings
        if not self.has("width"):
            return False
        if self.buffer and self.buffer[-1].unqueued:
            if not self.enqueue(self.buffer[-1]):
                return False
            self.used["width"] += 1
            return True
        if not self.fetched or len(self.buffer) == core.reorder_buffer:
            return False
        instruction = self.fetched[0]
        spare = max((core.physical_registers or inf) - len(self.named), 4)
        if len(self.scheduler) == core.scheduler or self.renamed + len(instruction.writes) > spare:
            return False
        slot = Slot(
            instruction, self.cycle + core.schedule_latency, self.find(instruction.reads), []
        )
        for address, needs in instruction.loads:
            slot.unqueued.append(Access(slot, address, False, needs, needs and self.find(needs)))
        slot.unqueued += [Access(slot, address, True) for address in instruction.stores]
        if not self.fetches and slot.unqueued and not self.has_room(slot.unqueued[0]):
            return False  # the access is all that there is of the instruction
        self.fetched.popleft()
        self.buffer.append(slot)
        self.scheduler.append(slot)
        self.writers |= dict.fromkeys(instruction.writes, slot)
        self.named |= {*instruction.reads, *instruction.writes}
        self.renamed += len(instruction.writes)
        self.used["width"] += 1
        if self.mispredicted and self.mispredicted[0] is instruction:
            self.mispredicted[1] = slot
        self.enqueue(slot)
        return True

    def find(self, registers):
        return [self.writers[register] for register in registers if register in self.writers]

    def has_room(self, access):
        if access.writes:
            return len(self.stores) < self.settings.store_buffer
        return len(self.loads) < self.settings.load_queue

    def enqueue(self, slot):
        """Whether any of its accesses went in."""
        before = len(slot.unqueued)
        while slot.unqueued and self.has_room(slot.unqueued[0]):
            access = slot.unqueued.pop(0)
            access.earliest = self.cycle + self.settings.schedule_latency
            slot.accesses.append(access)
            self.named.update(access.needs or ())
            (self.stores if access.writes else self.loads).append(access)
            same = [store for store in self.stores if store.address == access.address]
            if not access.writes and same and same[-1].done > self.cycle:
                access.source = same[-1]
                self.forwarded += 1
        return len(slot.unqueued) < before

    def are_done(self, slots):
        return all(slot.done <= self.cycle for slot in slots)

    def advance(self, slot):
        if slot.issued == inf and slot.earliest <= self.cycle and self.are_done(slot.producers):
            self.issue(slot)
        for load in slot.accesses:
            if not (load.writes or load.begun) and load.earliest <= self.cycle:
                self.begin(load)
        if slot.done == inf and not slot.unqueued:
            latency = self.latencies[slot.instruction.operation]
            parts = [a.earliest + 1 if a.writes else a.done + latency - 1 for a in slot.accesses]
            slot.done = max([slot.issued + latency, *parts])

    def issue(self, slot):
        operation = slot.instruction.operation
        limits = ["issue_width"]
        limits += {MULTIPLY: ["multipliers"], FLOAT: ["float_units"]}.get(operation, [])
        divides = operation in (DIVIDE, FLOAT_DIVIDE)
        if not all(map(self.has, limits)) or (divides and self.divider_free > self.cycle):
            return
        self.used.update(limits)
        self.scheduler.remove(slot)
        slot.issued = self.cycle
        if divides:
            self.divider_free = self.cycle + self.latencies[operation]

    def begin(self, load):
        if load.slot.issued == inf if load.producers is None else not self.are_done(load.producers):
            return
        if load.source and self.are_done([load.source.slot]):
            latency = self.settings.forward_latency
            load.begun, load.done = True, self.cycle + (latency or self.l1.latency)
        elif not load.source and self.has("load_ports"):
            self.used["load_ports"] += 1
            load.begun = True
            self.request(load)

    def request(self, access):
        if self.l1.has(access.address // LINE):
            self.send(access)
        else:
            self.blocked.append(access)
            self.send_blocked()

    def send_blocked(self):
        """A miss starts its look-up once an MSHR will be free by the end of it."""
        while self.blocked and (
            self.l1.has(self.blocked[0].address // LINE)
            or min(self.l1.mshrs) <= self.cycle + self.l1.latency
        ):
            self.send(self.blocked.popleft())

    def send(self, access):
        access.done = self.l1.access(access.address // LINE, self.cycle, access.writes)
        hit = access.done == self.cycle + self.l1.latency
        if access.writes and (hit or self.settings.store_release == "sent"):
            access.done = self.cycle

    def retire(self):
        while self.buffer and self.buffer[0].done <= self.cycle and self.has("retire_width"):
            slot = self.buffer.popleft()
            self.used["retire_width"] += 1
            self.renamed -= len(slot.instruction.writes)
            for access in slot.accesses:
                if access.writes:
                    self.request(access)
                else:
                    self.loads.remove(access)
        while self.stores and self.stores[0].done <= self.cycle:
            self.stores.popleft()
