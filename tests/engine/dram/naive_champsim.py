"""A plain model of one channel of ChampSim's controller, which visits every cycle."""

import collections
import dataclasses


@dataclasses.dataclass(eq=False)
class Packet:
    tokens: list
    line: int
    bank: int
    row: int
    slot: int = 0
    since: int = 0
    started: bool = False


@dataclasses.dataclass
class Bank:
    packet: Packet | None = None
    row: int | None = None
    outcome: str = ""
    ready: int = 0
    needs_refresh: bool = False
    refreshing: bool = False


def place(settings, line, address):
    """The channel, bank and row of an address under row:rank:column:bank:group:channel."""
    part, fields, rest = settings.part, [], address // line
    sizes = (settings.channels, part.bank_groups, part.banks_per_group, part.row_size // line)
    for size in (*sizes, part.ranks, part.rows):
        rest, field = divmod(rest, size)
        fields.append(field)
    channel, group, bank, _, rank, row = fields
    if settings.xor_row:
        rest = row
        while rest and part.bank_groups * part.banks_per_group > 1:
            rest, low = divmod(rest, part.bank_groups)
            rest, high = divmod(rest, part.banks_per_group)
            group, bank = group ^ low, bank ^ high
        channel ^= row.bit_count() % 2 * (settings.channels % 2 == 0)
    return channel, (rank * part.bank_groups + group) * part.banks_per_group + bank, row


class Channel:
    def __init__(self, settings, line):
        self.settings, self.part, self.line = settings, settings.part, line
        self.banks = [Bank() for _ in range(self.part.banks)]
        self.outside = {False: collections.deque(), True: collections.deque()}  # by "is a write"
        self.queues = {False: [], True: []}
        self.group_ready = collections.Counter()
        self.writing, self.on_bus, self.bus_free = False, None, 0
        self.ends, self.counts = {}, collections.Counter()

    def tick(self, now):
        self.admit(now)
        self.end_burst(now)
        self.turn(now)
        self.refresh(now)
        self.begin_burst(now)
        self.start(now)

    def admit(self, now):
        for write, room in ((True, self.settings.write_buffer), (False, self.settings.read_queue)):
            while self.outside[write] and len(self.queues[write]) < room:
                packet = self.outside[write].popleft()
                same = [each for each in self.queues[write] if each.line == packet.line]
                if not write and any(each.line == packet.line for each in self.queues[True]):
                    self.ends[packet.tokens[0]] = now
                    self.counts["forwarded_reads"] += 1
                elif same:
                    same[0].tokens += packet.tokens
                    self.counts["merged_requests"] += 1
                else:
                    packet.slot = min(set(range(room)) - {each.slot for each in self.queues[write]})
                    packet.since = now
                    self.queues[write].append(packet)

    def end_burst(self, now):
        if self.on_bus and self.on_bus.ready <= now:
            packet, self.on_bus.packet, self.on_bus = self.on_bus.packet, None, None
            write = packet in self.queues[True]
            self.queues[write].remove(packet)
            self.ends |= dict.fromkeys([] if write else packet.tokens, now)

    def turn(self, now):
        reads, writes = len(self.queues[False]), len(self.queues[True])
        size = self.settings.write_buffer
        if self.writing:
            stays = writes and (not reads or writes >= size * 6 // 8)
        else:
            stays = not writes or (reads and writes < size * 7 // 8)
        if stays:
            return
        for bank in self.banks:
            if bank.packet and bank is not self.on_bus:
                if bank.ready < now + self.part.CL:
                    bank.row = None
                bank.packet.since = now
                bank.packet.started, bank.packet = False, None
                self.counts["cancelled"] += 1
        self.bus_free = (self.on_bus.ready if self.on_bus else now) + self.part.turnaround
        self.writing = not self.writing

    def refresh(self, now):
        due = self.settings.refresh and now > 0 and now % self.part.tREFI == 0
        self.counts["refreshes"] += due * self.part.ranks
        for bank in self.banks:
            bank.needs_refresh |= due
            if bank.needs_refresh and not bank.packet:
                bank.ready, bank.needs_refresh, bank.refreshing = now + self.part.tRFC, False, True
            elif bank.refreshing and bank.ready <= now:
                bank.refreshing, bank.row = False, None

    def begin_burst(self, now):
        ready = [bank for bank in self.banks if bank.packet and bank.ready <= now]
        if not ready or self.on_bus or now < self.bus_free:
            return
        bank = self.on_bus = min(ready, key=lambda bank: bank.ready)
        group = bank.packet.bank // self.part.banks_per_group
        bursts = self.line // self.part.burst_bytes
        length = bursts * self.part.burst_cycles
        bank.ready = max(now, self.group_ready[group]) + length
        self.group_ready[group] = now + length + max(self.part.tCCD_L - self.part.burst_cycles, 0)
        self.counts[bank.outcome] += 1
        self.counts["write_bursts" if self.writing else "read_bursts"] += bursts

    def start(self, now):
        queue = sorted(self.queues[self.writing], key=lambda each: (each.since, -each.slot))
        packet = next((p for p in queue if not p.started and not self.banks[p.bank].packet), None)
        if packet is None or (bank := self.banks[packet.bank]).refreshing:
            return
        if bank.row == packet.row:
            bank.outcome, delay = "row_hits", 0
        elif bank.row is None:
            bank.outcome, delay = "row_misses", self.part.tRCD
        else:
            bank.outcome, delay = "row_conflicts", self.part.tRP + self.part.tRCD
        self.counts["activates"] += bank.row != packet.row
        bank.packet, bank.row, bank.ready = packet, packet.row, now + delay + self.part.CL
        packet.started = True


def simulate(settings, line, requests, cycles):
    """When each read ends, and the counts, after so many cycles."""
    channels = [Channel(settings, line) for _ in range(settings.channels)]
    arriving = collections.defaultdict(list)
    for token, (cycle, write, address) in enumerate(requests):
        number, bank, row = place(settings, line, address)
        arriving[cycle].append((number, write, Packet([token], address // line, bank, row)))
    for now in range(cycles):
        for number, write, packet in arriving.get(now, ()):
            channels[number].outside[write].append(packet)
        for channel in channels:
            channel.tick(now)
    ends = {token: end for channel in channels for token, end in channel.ends.items()}
    return ends, sum((channel.counts for channel in channels), collections.Counter())
