"""Small cases worked by hand. DDR3-1600 has CL = tRCD = tRP = 11 and bursts of 4 cycles."""

import copy
import functools
import re

import pytest

from simulator import InputError
from simulator.engine.clock import NEVER
from simulator.engine.dram.system import build_dram, channel_of, flush_writes, row_is_open, submit
from simulator.machine.dram import DramSettings
from simulator.results.dram import STATISTICS, statistics
from tests.engine.dram.driver import READ, WRITE, Memory, busy_traffic

ddr3 = functools.partial(Memory, device="ddr3-1600")
BANK, ROW = 1 << 13, 1 << 17


def spaced(*addresses):
    return [(200 * turn, READ, address) for turn, address in enumerate(addresses)]


def together(*addresses, write=READ):
    return [(0, write, address) for address in addresses]


def outcomes(memory):
    return [memory.counts()[f"row_{name}"] for name in ("misses", "hits", "conflicts")]


def accesses(memory):
    return [(c.name, c.bank, c.row) for c in memory.commands() if c.name in ("RD", "WR")]


def test_row_outcomes_are_those_before_the_access():
    memory = ddr3(spaced(0, 0, ROW, 0), refresh=False).run()
    assert memory.latencies == [1 + delay + 4 for delay in (22, 11, 33, 33)]
    assert outcomes(memory) == [1, 1, 2]
    assert row_is_open(memory.dram, 64) and not row_is_open(memory.dram, ROW)


def test_a_closed_page_makes_every_access_a_miss():
    memory = ddr3(spaced(0, 0, ROW, 0), page_policy="closed").run()
    assert (memory.latencies, outcomes(memory)) == ([27] * 4, [4, 0, 0])
    assert memory.counts(1000)["open_rank_cycles"] == 4 * 28  # tRAS


def test_tiny_queues_drain_and_keep_a_read_before_its_write():
    requests = [(0, READ, 0), (0, WRITE, BANK), (0, WRITE, 0)]
    memory = ddr3(requests, read_queue=2, write_buffer=2).finish()
    assert (memory.counts()["reads"], memory.counts()["writes"]) == (1, 2)
    assert [name for name, bank, _ in accesses(memory) if bank == 0] == ["RD", "WR"]


def test_a_full_buffer_cannot_shut_out_the_read_that_it_waits_for():
    requests = [*together(ROW, 2 * ROW, 0), (0, WRITE, 0)]
    memory = ddr3(requests, bank_queue=1, write_buffer=1).finish()
    assert accesses(memory)[-2:] == [("RD", 0, 0), ("WR", 0, 0)]


def test_a_lone_write_waits_for_a_flush_and_then_draining_is_normal():
    memory = ddr3(together(0, write=WRITE)).run()
    assert (memory.counts()["writes"], memory.dram.next_event) == (0, NEVER)
    assert memory.finish().counts()["writes"] == 1
    submit(memory.dram, 64, WRITE, 0, 0, 0)
    assert memory.run().counts()["writes"] == 1
    submit(memory.dram, 128, WRITE, 10**9, 0, 0)
    flush_writes(memory.dram)
    assert memory.run().counts()["writes"] == 3


@pytest.mark.parametrize(
    ("changes", "writes", "issued"),
    [({}, 8, 0), ({}, 9, 9), ({"idle_drain": 2}, 3, 3), ({"write_buffer": 4}, 5, 4)],
)
def test_drain_thresholds(changes, writes, issued):
    memory = ddr3(together(*range(0, 64 * writes, 64), write=WRITE), **changes).run()
    assert memory.counts()["writes"] == issued


def test_requests_for_one_line_share_a_burst():
    memory = ddr3([*together(0, 8), *together(64, 64, write=WRITE), (0, READ, 64)]).finish()
    assert memory.latencies == [27, 27, 5]
    names = ("read_bursts", "write_bursts", "merged_requests", "forwarded_reads")
    assert [memory.counts()[name] for name in names] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("changes", "rows"),
    [({}, [0, 0, 1]), ({"scheduler": "fcfs"}, [0, 1, 0]), ({"bank_queue": 1}, [0, 1, 0])],
)
def test_a_row_hit_overtakes_only_under_fr_fcfs(changes, rows):
    assert [row for *_, row in accesses(ddr3(together(0, ROW, 64), **changes).run())] == rows


@pytest.mark.parametrize(("cap", "place"), [(1, 1), (3, 3), (8, 5)])
def test_the_row_hit_cap_lets_an_older_conflict_in(cap, place):
    requests = together(0, ROW, 64, 128, 192, 256)
    memory = ddr3(requests, row_hit_cap=cap, tRAS=11, tRTP=2).run()
    assert [row for *_, row in accesses(memory)].index(1) == place


def test_a_full_read_queue_pushes_back():
    memory = ddr3(together(*range(0, 10 * ROW, ROW)), read_queue=3, bank_queue=2)
    assert memory.run(10 * memory.dram.period).dram.backlog == 10 - 3 - 2
    assert memory.run().latencies == [27 + 39 * turn for turn in range(10)]  # one each tRC


def test_arrivals_are_admitted_by_time_and_the_past_is_now():
    memory = ddr3([(400, READ, 0), (0, READ, 64), (200, READ, 128)]).run()
    assert memory.latencies == [16, 27, 16]
    submit(memory.dram, 192, READ, 0, 3, 0)
    assert memory.run().ends[3] == memory.ends[0] + 4


def test_refresh_closes_rows_and_delays_a_read():
    requests = [(0, READ, 0), (3121, READ, 0)]
    assert ddr3(requests).run().ends[1] == 3120 + 11 + 208 + 11 + 15  # tRP, tRFC, tRCD, data
    assert ddr3(requests, refresh=False).run().ends[1] == 3121 + 16


def test_a_long_idle_time_is_caught_up_at_once():
    due = 3120 * (2 * 10**9 + 1)
    memory = ddr3([(0, READ, 0), (due + 1, READ, 0)]).run()
    assert memory.ends[1] == due + 208 + 11 + 15
    assert memory.counts(due + 3120 * 10 + 1)["refreshes"] == 2 * 10**9 + 11


@pytest.mark.parametrize(("line", "latency"), [(32, 27), (64, 27), (256, 27 + 3 * 4)])
def test_a_line_takes_as_many_bursts_as_it_needs(line, latency):
    memory = ddr3(spaced(0), line=line).run()
    assert (memory.latencies, memory.counts()["bytes"]) == ([latency], line)


def test_channels_interleave_as_the_map_says():
    by_line = ddr3(together(0, 64, 128), channels=3).run()
    assert by_line.latencies == [27] * 3
    assert [channel_of(by_line.dram, 64 * line) for line in range(6)] == [0, 1, 2] * 2
    assert channel_of(by_line.dram, -64) == (2**58 - 1) % 3
    assert row_is_open(by_line.dram, 3 * BANK - 64) and not row_is_open(by_line.dram, 3 * BANK)
    by_row = ddr3(channels=2, address_map="row:rank:bank:group:channel:column")
    assert [channel_of(by_row.dram, address) for address in (64, BANK, 2 * BANK)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("changes", "address", "latency"),
    [
        ({}, BANK, 27),
        ({"row_size": "16KiB"}, BANK, 16),
        ({"rows": 2}, 2 * ROW, 16),
        ({"ranks": 4}, ROW, 27),
        ({"banks_per_group": 16}, ROW, 27),
        ({"bank_groups": 2}, ROW, 27),
        ({"address_map": "rank:bank:group:column:row:channel"}, 64, 38),
        ({"CL": 15}, 64, 20),
        ({"BL": 16}, 128, 20),
        ({"bus_bits": 32}, 64, 20),
    ],
)
def test_geometry_takes_effect(changes, address, latency):
    assert ddr3(spaced(0, address), **changes).run().latencies[1] == latency


def test_write_latency_delays_the_next_read():
    requests = [(0, WRITE, 0), (2, READ, 64)]
    memory = ddr3(requests, write_buffer=1, CWL=10, tRCD=1).run()
    assert memory.ends[1] == 2 + 10 + 4 + 6 + 15  # the write, CWL, burst, tWTR, data


def test_a_copy_runs_on_its_own():
    memory = Memory(busy_traffic(500), channels=2)
    fork = copy.deepcopy(memory.run(600 * memory.dram.period))
    assert memory.finish().counts() != fork.counts()
    assert (fork.finish().ends, fork.counts()) == (memory.ends, memory.counts())


def test_energy_by_hand():
    currents = {"IDD0": 50, "IDD2N": 10, "IDD3N": 20, "IDD4R": 120, "IDD4W": 70, "IDD5AB": 220}
    requests = [(0, READ, 0), (0, WRITE, 64)]
    memory = ddr3(requests, VDD=2, chips=4, tCK="1ns", **currents).finish()
    stats = statistics(memory.counts(4000), memory.settings)
    expected = {
        "activate": 50 * 39 - 20 * 28 - 10 * 11,
        "read": 100 * 4,
        "write": 50 * 4,
        "refresh": 200 * 208,
        "background": 20 * 3119 + 10 * (2 * 4000 - 3119),  # open from cycle 1 to the refresh
    }
    for name, charge in expected.items():
        assert stats[f"dram.joules.{name}"] * 1e12 == pytest.approx(charge * 2 * 4)
    assert stats["dram.bytes_per_second"] == pytest.approx(128 / 4e-6)
    of_policies = re.compile(r"dram\.(scheduler\.|mitigation\.|victim_refreshes|most_activations)")
    assert set(stats) == {name for name, _ in STATISTICS if not of_policies.match(name)}


def test_ddr_800_has_the_papers_bank_busy_time():
    assert Memory(together(0, ROW), device="ddr-800").run().latencies == [13, 13 + 22]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"device": "ddr4-320"}, "ddr4-3200"),
        ({"ranks": 3}, "power of two"),
        ({"ranks": 8}, "at most 64 banks"),
        ({"channels": 65}, "channels"),
        ({"tREFI": 600}, "no time for requests"),
        ({"tRC": 50}, "less than tRAS"),
        ({"tCCD_S": 9}, "more than tCCD_L"),
        ({"device": "ddr3-1600", "tRRD_S": 9}, "no effect"),
        ({"IDD4R": 1}, "standby"),
        ({"address_map": "row:bank"}, "ordering"),
    ],
)
def test_impossible_settings_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        DramSettings(**changes)


def test_limits_of_the_engine_are_enforced():
    with pytest.raises(InputError, match="row_size"):
        build_dram(DramSettings(), 2**14, 1)
    dram = build_dram(DramSettings(), 64, 1)
    submit(dram, 0, READ, 0, 0, 0)
    with pytest.raises(OverflowError):
        submit(dram, 0, READ, 0, 1, 0)
