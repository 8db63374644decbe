"""Short ways to write traces and machines, and strategies for random ones."""

import numpy as np
from hypothesis import strategies as st

from simulator import Machine
from simulator.plugins import Block, Kind, Source, Traits, skip_steps
from simulator.records import BRANCH_SHIFT, FLAGS, MOVES_STACK, PC, STACK_POINTER, BranchKind
from traces import from_arrays

KINDS = {"r": Kind.LOAD, "w": Kind.STORE, "i": Kind.FETCH, "c": Kind.COMPUTE}
A, B, C, D = (0x10000 * n for n in range(1, 5))  # lines of one set in every cache here


def cache(sets, ways, line=64, **rest):
    return {"size": sets * ways * line, "ways": ways, "line": line, **rest}


class Records(Source):
    """Threads of records, cut into blocks of any length.

    Each is (kind, address), and then as many as it needs of size, dependence, registers and
    instruction.
    """

    name = "records"

    def __init__(self, *threads, block=10**6, **traits):
        self.threads, self.block = len(threads), block
        self.rows = [[_filled(*record) for record in thread] for thread in threads]
        fetches = any(row[0] == Kind.FETCH for rows in self.rows for row in rows)
        self.traits = Traits(**{"fetches": fetches, "instructions": True, "sizes": True} | traits)

    def blocks(self, thread=0, start=0):
        columns = list(zip(*self.rows[thread], strict=True)) or [()] * 6
        types = [np.uint8, np.uint64, np.uint16, np.uint8, np.uint64, np.uint8]
        kind, address, size, dependence, registers, instruction = map(np.array, columns, types)
        whole = Block(kind, address, size, dependence=dependence)
        if self.traits.registers:
            whole = Block(kind, address, size, registers=registers, instruction=instruction)
        pieces = (whole[i : i + self.block] for i in range(0, len(whole), self.block))
        return skip_steps(pieces, self.traits, start)


def _filled(kind, address, size=None, dependence=0, registers=0, instruction=0):
    kind = KINDS.get(kind, kind)
    size = (kind != Kind.COMPUTE) if size is None else size
    return kind, address, size, dependence, registers, instruction


def packed(reads=(), writes=()):
    """A record's `registers`."""
    return int.from_bytes(bytes(reads).ljust(4, b"\0") + bytes(writes), "little")


class Reblocked(Source):
    """Another source, in blocks of at most a given length."""

    def __init__(self, source, length):
        self.source, self.length = source, length
        self.name, self.traits, self.threads = source.name, source.traits, source.threads

    def blocks(self, thread=0, start=0):
        for block in self.source.blocks(thread, start):
            yield from (block[i : i + self.length] for i in range(0, len(block), self.length))

    def order(self):
        return self.source.order()


def in_order(steps):
    """(thread, kind, address[, size]) steps, applied in this order by a functional run."""
    thread, kind, address, size = zip(*[(*step, 1)[:4] for step in steps], strict=True)
    return from_arrays(list(address), [KINDS[k] for k in kind], list(size), thread=list(thread))


def reads(*addresses):
    return Records([("r", address) for address in addresses])


@st.composite
def tiny_caches(draw, lines):
    return cache(
        draw(st.sampled_from([1, 1, 2, 3, 4, 6])),
        draw(st.sampled_from([1, 1, 2, 3, 4, 9, 40])),
        draw(lines),
        replacement=draw(st.sampled_from(["lru", "lru", "fifo"])),
        write_back=draw(st.sampled_from([True, True, True, False])),
        write_allocate=draw(st.sampled_from([True, True, True, False])),
    )


@st.composite
def hierarchies(draw, one_line_size=False):
    """Cache sections of a valid machine, small enough that every path is taken."""
    first = draw(st.sampled_from([["l1"], ["l1d"], ["l1i", "l1d"], ["l1i", "l1d"]]))
    lower = draw(st.sampled_from([[], ["l2"], ["l2"], ["l2", "l3"]]))
    inclusions = ["non-inclusive", "non-inclusive", "inclusive", "exclusive"]
    inclusion = draw(st.sampled_from(inclusions)) if lower else inclusions[0]
    same = one_line_size or inclusion != "non-inclusive"
    lines = st.just(32) if same else st.sampled_from([16, 32, 64, 16, 32, 64, 1, 2])
    caches = {name: draw(tiny_caches(lines)) for name in first + lower}
    if lower:
        caches["l2"]["shared"] = draw(st.booleans())
        caches[lower[-1]]["inclusion"] = inclusion
        if len(lower) == 2 and same and draw(st.booleans()):
            caches["l2"]["inclusion"] = "inclusive"
    if inclusion == "exclusive":
        caches = {name: settings | {"write_back": True} for name, settings in caches.items()}
        caches[lower[-1]]["write_allocate"] = True
    if "l1i" in caches:
        caches["l1i"] |= {"write_back": True, "write_allocate": True}
    return caches


def some_of(**choices):
    """Any of these settings, each with one of its values."""
    optional = {key: st.sampled_from(values) for key, values in choices.items()}
    return st.fixed_dictionaries({}, optional=optional)


pipelines = some_of(
    fetch_width=[1, 2, 6],
    issue_width=[1, 2, 6],
    retire_width=[1, 2, 6],
    load_ports=[1, 2],
    multipliers=[1],
    float_units=[1, 2],
    fetch_queue=[2, 16],
    uop_cache=[8, 64],
    scheduler=[1, 3, 16],
    physical_registers=[8, 14, 40],
    schedule_latency=[1, 5],
    forward_latency=[0, 1, 9],
    store_release=["sent"],
    pc_is_register=[True],
)
table_walks = st.fixed_dictionaries(
    {
        "walk": st.sampled_from(["radix", "per-page"]),
        "walk_caches": st.sampled_from([(), (1,), (2, 2, 2)]),
        "walkers": st.sampled_from([1, 3]),
        "fault_latency": st.sampled_from([0, 70]),
    }
)


@st.composite
def timed_machines(draw, cores):
    caches = draw(hierarchies(one_line_size=True))
    for settings in caches.values():
        settings["mshrs"] = draw(st.sampled_from([1, 2, 16]))
        settings["replacement"] = draw(st.sampled_from(["lru", "fifo", "random"]))
        settings["write_hits_promote"] = draw(st.sampled_from([True, True, False]))
    core = {"width": draw(st.sampled_from([1, 1, 3])), "store_buffer": draw(st.integers(1, 9))}
    if draw(st.booleans()):
        sizes = st.sampled_from([1, 4, 32])
        core |= {"model": "out-of-order", "reorder_buffer": draw(sizes), "load_queue": draw(sizes)}
        core |= draw(pipelines)
    core["branch_predictor"] = draw(st.sampled_from(["perfect", "gshare"]))
    parts = {
        "dram": {"device": "ddr3-1600", "channels": 2},
        "mesh": {"rows": 2, "columns": 3},
        "tlb": {"page": 256, "l1_entries": 2, "l1_ways": 1, "l2_entries": 4, "l2_ways": 2},
    }
    parts["tlb"] |= draw(st.just({}) | table_walks)
    return Machine(
        cores=cores,
        memory={"page_mapping": draw(st.sampled_from(["identity", "identity", "first-touch"]))},
        lead=draw(st.sampled_from([0, 7, 1000])),
        core=core,
        coherence={"protocol": draw(st.sampled_from(["moesi", "moesi", "mesi", "msi", "mesif"]))},
        **caches,
        **{name: part for name, part in parts.items() if draw(st.booleans())},
    )


def random_accesses(seed, count, kinds="rrwi", span=600, sizes=(1, 4, 4, 8, 16, 32, 70)):
    """Mostly near the last address, so that hits, repeats and conflicts are all common."""
    rng = np.random.default_rng(seed)
    base, offset, records = [0, 2**40, 2**64 - 1024][seed % 3], 0, []
    for _ in range(count):
        size = int(rng.choice(sizes))
        offset = int(rng.integers(span) if rng.random() < 0.4 else offset + rng.integers(8)) % span
        aligned = offset - offset % size * (rng.random() < 0.7)
        records.append((str(rng.choice(list(kinds))), base + int(aligned), size))
    return records


def random_program(seed, count, fetches):
    """Accesses with dependences, among branches or runs of arithmetic."""
    rng = np.random.default_rng(seed)
    records = []
    for kind, address, size in random_accesses(3 * seed, count):
        dependence = int(rng.integers(4))
        if kind != "i":
            records.append((kind, address, size, dependence))
        elif fetches:
            records.append((Kind(rng.integers(2, 5)), address, size, dependence))
        else:
            records.append(("c", int(rng.choice([0, 1, 3, 40])), int(rng.choice([0, 0, 1, 2, 3]))))
    return [("i", 0, 4), *records] if fetches else records


def register_program(seed, count):
    """Instructions of every class and kind of branch, each with any number of accesses."""
    rng, records = np.random.default_rng(seed), []

    def some(most):
        names = [1, 2, 3, 4, 5, 255, STACK_POINTER, FLAGS, PC]
        return rng.choice(names, rng.integers(most + 1), replace=False).tolist()

    for kind, address, size in [("i", 0, 4), *random_accesses(3 * seed, count, "rrwiii")]:
        if kind != "i":
            records.append((kind, address, size, 0, packed(some(2) * (kind == "r"))))
            continue
        branch = int(rng.integers(len(BranchKind))) * (rng.random() < 0.4)
        fetch = Kind(rng.integers(3, 5)) if branch == BranchKind.CONDITIONAL else kind
        instruction = (
            int(rng.choice([0, 0, 0, 0, 1, 2, 3, 4, MOVES_STACK])) | branch << BRANCH_SHIFT
        )
        records.append((fetch, address, size, 0, packed(some(4), some(4)), instruction))
    return records


seeds = st.integers(0, 10**6)

# What a source can know of who waits for whom.
DATAFLOWS = [{}, {"dependences": True}, {"dependences": True, "registers": True}]
DATAFLOWS += [DATAFLOWS[-1] | {"address_registers": True}]
dataflows = st.sampled_from(DATAFLOWS)


def random_threads(seed, threads, count, fetches, dataflow):
    """Their records, and their traits."""
    if "registers" in dataflow:
        made, fetches = [register_program(seed + n, count) for n in range(threads)], True
    else:
        made = [random_program(seed + n, count, fetches) for n in range(threads)]
    return made, dataflow | {"branches": fetches}


def programs(seed, fetches, threaded, dataflow):
    threads, traits = random_threads(seed, 3, 200, fetches, dataflow)
    return [Records(*threads, **traits)] if threaded else [Records(t, **traits) for t in threads]


random_programs = st.builds(programs, seeds, st.booleans(), st.booleans(), dataflows)
