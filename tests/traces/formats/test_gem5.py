"""Requestors are named as gem5's own scripts name them, with or without the system's name."""

import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.traces.helpers import column, gem5, opened
from traces import open_trace


@pytest.mark.parametrize(
    "threads",
    [
        ["board.processor.switch0.core.data", "board.processor.switch1.core.data"],
        ["bigCluster.cpus0.data", "littleCluster.cpus0.data"],
        ["bigCluster.cpus.inst bigCluster.cpus.data", "littleCluster.cpus.data"],
        [f"processor.start{n}.core.data processor.switch{n}.core.inst" for n in range(2)],
        [f"cpu{n}.data switch_cpus{n}.data switch_cpus_1{n}.inst" for n in range(2)],
        ["cpu.data switch_cpus.data repeat_switch_cpus.data switch_cpus_1.data"],
        ["big.data l2.prefetcher", "little.data little.mmu.dtb.walker little.dcache.prefetcher"],
        [f"cpu_cluster{c}.cpus{n}.data" for c in range(2) for n in range(2)],
        ["processor.cores0.generator", "processor.cores1.generator"],
        ["cpu2.data pc.south_bridge.ide", "cpu10.data"],
    ],
)
def test_each_core_is_a_thread(tmp_path, threads):
    senders = [(name, n) for n, names in enumerate(threads) for name in names.split()][::-1]
    names = [b"writebacks", *(name.encode() for name, _ in senders)]
    packets = [(0, 1, thread, 8, 0, who) for who, (_, thread) in enumerate(senders, 1)]
    trace = opened(tmp_path, gem5(packets, names))
    found = [column(trace, "address", thread)[1::2] for thread in range(trace.threads)]
    assert found == [[n] * len(names.split()) for n, names in enumerate(threads)]


def test_write_backs_do_not_make_a_thread_of_a_silent_core(tmp_path):
    names = [b"writebacks", b"cpu0.data", b"cpu1.data"]
    assert opened(tmp_path, gem5([(0, 7, 0, 64, 0, 0), (1, 25, 0, 64, 0, 2)], names)).threads == 1


@settings(max_examples=8)
@given(st.sampled_from([0, 9000, 20_000]), st.booleans())
def test_traits_do_not_depend_on_where_they_first_show(tmp_path_factory, place, piped):
    plain = gem5([(1, 1, 64, 8)])[len(gem5([])) :]
    data = gem5([]) + plain * place + gem5([(1, 7, 64, 64, 0, 0, 0x400)])[len(gem5([])) :] + plain
    path = tmp_path_factory.mktemp("gem5") / "trace"
    if piped:
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    else:
        path.write_bytes(data)
    trace = open_trace(path)
    assert (trace.traits.filtered, trace.traits.pcs) == (True, True)
    assert column(trace, "pc")[1::2] == [0] * place + [0x400, 0]
