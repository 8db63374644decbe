"""A slow, plain model of the cache hierarchy, written from the documented rules alone."""

from collections import Counter, OrderedDict

PLURAL = {"read": "reads", "write": "writes", "fetch": "fetches", "writeback": "writebacks_in"}


class Memory:
    inclusion, below = "non-inclusive", None

    def __init__(self, line):
        self.line, self.counts = line, Counter(reads=0, writes=0)

    def access(self, kind, address, size, dirty=True):
        lines = (address + size - 1) // self.line - address // self.line + 1
        self.counts["writes" if kind in ("write", "writeback") else "reads"] += lines
        return False


class Cache:
    """Each set maps lines to their dirty bits, next victim first."""

    def __init__(self, settings, below):
        vars(self).update(dict(settings))
        self.below, self.above, self.counts = below, [], Counter()
        self.sets = [OrderedDict() for _ in range(settings.sets)]
        self.ways = settings.associativity

    def access(self, kind, address, size, dirty=True):
        """True if the reply carries a dirty line, which only an exclusive cache gives."""
        end, reply = address + size, False
        while address < end:
            piece = min(end, (address // self.line + 1) * self.line) - address
            reply = self.look_up(kind, address, piece, dirty)
            address += piece
            self.counts["line_crossings"] += address < end
        return reply

    def look_up(self, kind, address, size, dirty):
        line, writing = address // self.line, kind in ("write", "writeback")
        lines = self.sets[line % len(self.sets)]
        self.counts[PLURAL[kind]] += 1
        victim = None
        if line in lines:
            if self.inclusion == "exclusive" and not writing:
                return lines.pop(line)
            if self.replacement == "lru":
                lines.move_to_end(line)
        else:
            self.counts[f"{kind}_misses"] += 1
            exclusive = self.inclusion == "exclusive"
            if (kind != "writeback") if exclusive else (writing and not self.write_allocate):
                return self.send(kind, address, size, dirty)
            arrives_dirty = False
            whole = size == self.line and (kind == "writeback" or not self.watched_from_below())
            if not (writing and whole):
                arrives_dirty = self.send("read" if writing else kind, line * self.line, self.line)
            if len(lines) == self.ways:
                victim = lines.popitem(last=False)
            lines[line] = arrives_dirty
        if writing and dirty:
            if self.write_back:
                lines[line] = True
            else:
                self.send(kind, address, size)
        if victim:
            self.evict(*victim)
        return False

    def watched_from_below(self):
        level = self.below
        while level and level.inclusion == "non-inclusive":
            level = level.below
        return level is not None

    def evict(self, line, dirty):
        self.counts["evictions"] += 1
        for upper in self.above if self.inclusion == "inclusive" else ():
            lines = upper.sets[line % len(upper.sets)]
            upper.counts["back_invalidations"] += line in lines
            dirty |= lines.pop(line, False)
        self.counts["writebacks"] += dirty
        if dirty or self.below.inclusion == "exclusive":
            self.send("writeback", line * self.line, self.line, dirty)

    def send(self, kind, address, size, dirty=True):
        self.counts["bytes_out" if kind in ("write", "writeback") else "bytes_in"] += size
        return self.below.access(kind, address, size, dirty)


def naive_counts(machine, records):
    """The counts of one thread's (kind, address, size) records."""
    last = [c for name, c in machine.caches.items() if name[:2] == list(machine.caches)[-1][:2]]
    memory = below = Memory(max(settings.line for settings in last))
    caches = {}
    for name in reversed(machine.caches):
        caches[name] = Cache(machine.caches[name], below)
        for other, lower in caches.items():
            lower.above += [caches[name]] * (other[:2] > name[:2])
        below = below if name.startswith("l1") else caches[name]
    data, code = caches.get("l1d", caches.get("l1")), caches.get("l1i", caches.get("l1"))
    for kind, address, size in records:
        if entrance := code if kind == "i" else data:
            entrance.access({"r": "read", "w": "write", "i": "fetch"}[kind], address, size)
    names = [*PLURAL.values(), *(f"{kind}_misses" for kind in PLURAL), "evictions", "writebacks"]
    names += ["bytes_in", "bytes_out", "line_crossings", "back_invalidations"]
    counts = {f"{name}.{key}": cache.counts[key] for name, cache in caches.items() for key in names}
    return counts | {f"memory.{key}": count for key, count in memory.counts.items()}
