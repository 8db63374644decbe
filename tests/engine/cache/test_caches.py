import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError, Machine, simulate
from simulator.plugins import Kind
from tests.engine.cache.naive import naive_counts
from tests.engine.helpers import A, B, C, Records, cache, hierarchies, random_accesses, reads, seeds
from traces import from_arrays, open_trace, write_hdf5


@settings(max_examples=300)
@given(hierarchies(), seeds, st.booleans())
def test_counts_equal_the_naive_model(caches, seed, functional):
    machine, records = Machine(**caches), [("i", 0, 4), *random_accesses(seed, 300)]
    if any(cache.line == 1 for cache in machine.caches.values()):  # just below their limit
        records = [(kind, at - 2**18 * (at > 2**63), size) for kind, at, size in records]
    stats = simulate(Records(records), machine, functional=functional).stats
    expected = naive_counts(machine, records)
    assert {name: stats[name] for name in expected} == expected


def test_all_64_address_bits_count(tmp_path):
    addresses = [0x0, 0x40, 0x100000040, 0x8000000000000040, 0x8000000000000080, 2**64 - 64] * 2
    write_hdf5(from_arrays(addresses), tmp_path / "saved.h5")
    for source in (from_arrays(addresses), open_trace(tmp_path / "saved.h5")):
        stats = simulate(source, Machine(l1d=cache(1, 8))).stats
        assert (stats["l1d.misses"], stats["l1d.hits"]) == (6, 6)


def test_an_access_wraps_past_the_top_of_memory():
    trace = Records([("r", 2**64 - 4, 8), ("r", 0), ("r", 2**64 - 1)] * 3)
    stats = simulate(trace, Machine(l1d=cache(4, 2))).stats
    assert (stats["l1d.misses"], stats["l1d.hits"], stats["l1d.line_crossings"]) == (2, 10, 3)


@pytest.mark.parametrize(("line", "sets", "misses"), [(2, 4, 4), (1, 8, 5), (1, 4, 5), (1, 3, 4)])
def test_lines_of_one_and_two_bytes(line, sets, misses):
    """With 2 bytes, 1 hits in the line of 0, and 8 evicts it. With 1, 1 misses too."""
    stats = simulate(reads(0, 1, 7, 8, 0), Machine(l1d=cache(sets, 1, line))).stats
    assert stats["l1d.misses"] == misses


def test_one_byte_lines_refuse_the_top_of_memory():
    with pytest.raises(InputError, match="with 1-byte lines, addresses must be below"):
        simulate(reads(2**64 - 1), Machine(l1d=cache(1, 2, 1)))


def test_three_sets():
    stats = simulate(reads(0, 64, 128, 0, 64, 128), Machine(l1d=cache(3, 1))).stats
    assert (stats["l1d.misses"], stats["l1d.hits"]) == (3, 3)


def test_bank_bits_are_not_set_bits():
    machine = Machine(l2=cache(16, 1, shared=True, banks=4))
    result = simulate(reads(*[64 * line for line in range(16)] * 2), machine)
    assert (result.stats["l2.misses"], result.stats["l2.hits"]) == (16, 16)
    assert result.details["l2.bank_lookups"] == [8, 8, 8, 8]


def test_ignore_sizes_never_splits():
    trace, machine = (
        Records([("r", 60, 8)] * 4 + [("r", 64, 1)] * 2 + [("r", 60, 8)]),
        Machine(l1d=cache(4, 2)),
    )
    assert simulate(trace, machine).stats["l1d.reads"] == 12
    assert simulate(trace, machine, ignore_sizes=True).stats["l1d.reads"] == 7


def test_random_replacement_follows_the_seed_and_is_fair():
    trace = reads(*[A, B, C] * 2000)
    machine = Machine(l1d=cache(1, 2, replacement="random"))
    hits = [simulate(trace, machine, seed=seed).stats["l1d.hits"] for seed in (1, 1, 2)]
    assert hits[0] == hits[1] != hits[2]
    # After a miss, the next line is present half the time; after a hit, never.
    assert hits[0] / 6000 == pytest.approx(1 / 3, abs=0.02)


def test_separate_programs_never_share_a_line():
    machine = Machine(cores=2, l1d=cache(1, 1), l2=cache(1, 4, shared=True))
    trace = reads(A, B, A, B)
    stats = simulate([trace, trace], machine).stats
    assert (stats["l2.misses"], stats["l2.hits"], stats["threads"]) == (4, 4, 2)
    assert simulate(Records(*trace.rows * 2), machine).stats["memory.reads"] == 2


def test_a_dirty_line_is_written_back_as_its_own_programs():
    machine = Machine(cores=2, l2=cache(1, 1, shared=True), l3=cache(1, 8))
    writer, reader = Records([("w", A)]), Records([("c", 1000), ("r", B)])
    stats = simulate([writer, reader], machine, run_once=True).stats
    assert (stats["l3.writebacks_in"], stats["l3.writeback_misses"]) == (1, 0)


def test_more_programs_than_cores_are_refused():
    with pytest.raises(InputError, match="2 programs need as many cores; the machine has 1"):
        simulate([reads(A), reads(B)], Machine())


@pytest.mark.parametrize(("size", "written"), [(4, 1), (0, 2)])
def test_copy_back_cleans_one_line_or_all(size, written):
    trace = Records(
        [("w", A), ("w", B), (Kind.COPY_BACK, A, size), (Kind.COPY_BACK, A, size), ("r", A)]
    )
    stats = simulate(trace, Machine(l1d=cache(1, 2), l2=cache(1, 4))).stats
    assert (stats["l1d.writebacks"], stats["memory.writes"], stats["l1d.hits"]) == (
        written,
        written,
        1,
    )


@pytest.mark.parametrize(("size", "misses"), [(4, 3), (0, 4)])
def test_invalidate_drops_one_line_or_all(size, misses):
    trace = Records([("w", A), ("w", A), ("w", B), (Kind.INVALIDATE, A, size), ("r", A), ("r", B)])
    stats = simulate(trace, Machine(l1d=cache(1, 2), l2=cache(1, 4))).stats
    assert (stats["l1d.misses"], stats["memory.reads"], stats["memory.writes"]) == (
        misses,
        misses,
        0,
    )


def test_a_filtered_trace_goes_straight_to_memory():
    trace = Records([("r", A, 64), ("r", A, 64), (Kind.WRITEBACK, B, 64)], filtered=True)
    result = simulate(trace, "flat4")
    assert (result.stats["memory.reads"], result.stats["dram.writes"], result.stats["stores"]) == (
        2,
        1,
        0,
    )
    assert "l2.misses" not in result.stats
    assert "straight to memory" in result.notes[0]


def test_first_touch_mapping_scatters_pages_and_keeps_them_apart():
    pages = [page << 24 for page in range(5000)]  # all in one set, until they are mapped
    trace, machine = from_arrays(pages * 2), Machine(l1d=cache(2**16, 8))
    assert simulate(trace, machine).stats["l1d.hits"] == 0
    stats = simulate(
        trace,
        machine.set({"memory.page_mapping": "first-touch", "l1d.size": "128MiB", "l1d.ways": 32}),
    ).stats
    assert (stats["l1d.misses"], stats["l1d.hits"]) == (5000, 5000)
