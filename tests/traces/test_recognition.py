"""Binary formats without a signature are recognised only in files that can be nothing else."""

import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from tests.traces.helpers import FETCH, champsim, column, opened
from traces import TraceFile, from_arrays, open_trace, sample_trace, write_trace
from traces.format import format_class


@pytest.mark.parametrize("start", [0, 1, 25])  # 25 is also the type of drmemtrace's header
def test_libcachesims_records_are_refused(tmp_path, start):
    data = b"".join(struct.pack("<IQIq", start + n, n % 50 + 1, 100, n + 50) for n in range(400))
    with pytest.raises(InputError, match="--format"):
        opened(tmp_path, data)


@given(
    st.sampled_from(["<IQIq", "<IQI", "<QQ", "<QB7x", "<QBI", "<QQQ", "<QB23x", "<QB39x", "<QQQQ"]),
    st.sampled_from(["rising", "constant", "reused", "scattered"]),
    st.integers(24, 3000),
    st.integers(0, 2**32),
)
def test_other_fixed_records_are_refused(tmp_path, layout, pattern, count, seed):
    chance, fields = random.Random(seed), sum(map(str.isalpha, layout.replace("x", "")))
    firsts = {
        "rising": lambda n: 4096 + 64 * n,
        "constant": lambda n: 4096,
        "reused": lambda n: chance.randrange(1, 9) << 16,
        "scattered": lambda n: chance.randrange(1, 2**32),
    }[pattern]
    listed = ([firsts(n), chance.randrange(2), 64, 0][:fields] for n in range(count))
    (path := tmp_path / "trace").write_bytes(b"".join(struct.pack(layout, *r) for r in listed))
    for name in "champsim", "cloudsuite", "drmemtrace":
        assert format_class(name).recognise(TraceFile(path)) < 0.5


@pytest.mark.parametrize("format", ["champsim", "cloudsuite"])
def test_a_conversion_is_recognised_under_any_name(tmp_path, format):
    write_trace(sample_trace(), tmp_path / "out", format)
    assert open_trace(tmp_path / "out").format == format
    misnamed = (tmp_path / "out").rename(tmp_path / "out.champsimtrace")
    assert open_trace(misnamed).format == format


@pytest.mark.parametrize("format", ["champsim", "cloudsuite"])
def test_records_unlike_a_programs_need_a_suffix_or_a_name(tmp_path, format):
    pcs = [n << 20 for n in range(1, 301)]
    write_trace(from_arrays(pcs, FETCH), out := tmp_path / f"out.{format}")
    assert column(open_trace(out), "address") == pcs
    with pytest.raises(InputError, match="--format"):
        opened(tmp_path, out.read_bytes())
    assert column(opened(tmp_path, out.read_bytes(), format), "address") == pcs


def test_the_wrong_layout_is_refused_for_such_records_too(tmp_path):
    data = b"".join(champsim(n << 20, slots=4) for n in range(1, 301))
    with pytest.raises(InputError, match="is not ChampSim's 64-byte format"):
        opened(tmp_path, data, "champsim")


def test_real_champsim_traces_are_recognised_from_any_record(shared, tmp_path):
    paths = [*shared.glob("reference/champsim/*.xz"), shared / "public/champsim-user.trace.xz"]
    for path in paths:
        with TraceFile(path).stream() as stream:
            for _ in range(10):
                assert opened(tmp_path, stream.peek(2**16)).format == "champsim", path
                stream.fill(bytearray(2**20))
