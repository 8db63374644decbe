import bz2
import gzip
import lzma
import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from simulator.compression import _zstd
from simulator.standalone.packets import read_packets
from tests.conftest import missing
from traces import TraceFile, from_arrays, write_trace

PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": _zstd().compress}
TEXT = b"".join(b"r %x 4\n" % (n * n) for n in range(9000))


def unpacked(folder, data):
    (folder / "packed").write_bytes(data)
    with TraceFile(folder / "packed").stream() as stream:
        return stream.peek(2**20)


@given(st.lists(st.tuples(st.binary(), st.sampled_from([0, 4, 8, 2**17, 2**18 + 4])), min_size=1))
def test_xz_streams_may_have_padding(tmp_path, parts):
    plain = [b"#" + part for part, _ in parts]
    data = b"".join(lzma.compress(b"#" + part, preset=0) + bytes(zeros) for part, zeros in parts)
    assert unpacked(tmp_path, data) == b"".join(plain)


def test_xz_padding_comes_in_fours(tmp_path):
    with pytest.raises(InputError, match="multiple of 4"):
        unpacked(tmp_path, lzma.compress(TEXT) + bytes(3) + lzma.compress(TEXT))


@pytest.mark.parametrize("archive", PACKERS)
def test_a_damaged_later_stream_is_an_error(tmp_path, archive):
    first, second = PACKERS[archive](TEXT), PACKERS[archive](TEXT[:500])
    assert unpacked(tmp_path, first + second) == TEXT + TEXT[:500]
    cut = [second[:length] for length in (1, 2, 5, 20, len(second) - 1)]
    for damaged in *cut, b"?" + second[1:], bytes(8) + second[8:], b"more text\n":
        with pytest.raises(InputError, match=r"damaged|truncated"):
            unpacked(tmp_path, first + damaged)


def test_a_mesh_reads_packets_as_strictly(tmp_path):
    stream = lzma.compress(b"0 0 1 1\n")
    (path := tmp_path / "packets.xz").write_bytes(stream + bytes(4) + stream)
    assert sum(map(len, read_packets(path, 4))) == 2
    path.write_bytes(stream + b"?" + stream[1:])
    with pytest.raises(InputError, match=r"packets\.xz"):
        list(read_packets(path, 4))


def test_pzstd(tmp_path):
    if not shutil.which("pzstd"):
        missing("pzstd is not installed")
    done = subprocess.run(["pzstd", "-c"], input=TEXT, capture_output=True, check=True)
    assert unpacked(tmp_path, done.stdout * 2) == TEXT * 2


@pytest.mark.parametrize("archive", PACKERS)
def test_a_flipped_bit_never_reads_as_other_records(tmp_path, archive):
    chance = random.Random(0)
    source = from_arrays([chance.getrandbits(40) for _ in range(2000)])
    write_trace(source, out := tmp_path / f"out.xdin.{archive}")
    whole = unpacked(tmp_path, out.read_bytes())
    for _ in range(40):
        data = bytearray(out.read_bytes())
        data[chance.randrange(6, len(data))] ^= 1 << chance.randrange(8)
        try:
            assert unpacked(tmp_path, data) == whole
        except InputError as error:
            assert "damaged" in str(error) or "truncated" in str(error)
