import itertools
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError
from simulator.plugins import Kind, Traits
from tests.traces.helpers import FETCH, LOAD, STORE, column, opened, order, rows
from traces.parsing.text import LONGEST_LINE

TOP = 2**64 - 64
SAMPLES = {
    "lackey": (
        f"I  0401ab70,3\n L 1fff0004f8,8\n M {TOP:x},16\n S 00600aa0,1\n",
        [(FETCH, 0x401AB70, 3), (LOAD, 0x1FFF0004F8, 8), (LOAD, TOP, 16), (STORE, TOP, 16),
         (STORE, 0x600AA0, 1)],
    ),
    "din": (
        f"2 408ed7\n0 0x{TOP:x}\n1 10019d88 a remark\n3 8\n4 10\n5 20\n",
        [(FETCH, 0x408ED4, 4), (LOAD, TOP, 4), (STORE, 0x10019D88, 4), (LOAD, 8, 4),
         (Kind.COPY_BACK, 16, 4), (Kind.INVALIDATE, 32, 4)],
    ),
    "xdin": (
        f"i 131 3\nr {TOP:x} 10\nw 0xff 0x8 # a remark\nc 0 0\nv 40 4\n",
        [(FETCH, 0x131, 3), (LOAD, TOP, 16), (STORE, 255, 8), (Kind.COPY_BACK, 0, 0),
         (Kind.INVALIDATE, 64, 4)],
    ),
    "dramsim3": (
        f"0x2000D5C0 READ 30\n0x{TOP:X} WRITE 160\n40 P_MEM_WR 12345678901234567\n",
        [(Kind.TIME, 30, 1), (LOAD, 0x2000D5C0, 1), (Kind.TIME, 160, 1), (STORE, TOP, 1),
         (Kind.TIME, 12345678901234567, 1), (STORE, 64, 1)],
    ),
    "cores": (f"0 r 61ec70\n0 w {TOP:x}\n", [(LOAD, 0x61EC70, 1), (STORE, TOP, 1)]),
    "pinatrace": (
        f"0x7f85d3: W 0x{TOP:x}\n0x7f85d7: R (nil)\n#eof\n", [(STORE, TOP, 1), (LOAD, 0, 1)]
    ),
    "ramulator-cpu": (
        f"0 9618752\n19 {TOP} 0x40\n",
        [(LOAD, 9618752, 1), (Kind.COMPUTE, 19, 0), (LOAD, TOP, 1), (Kind.WRITEBACK, 64, 1)],
    ),
    "ramulator-memory": (
        f"0x12345680 R\n0x{TOP:x} W\n0x40\nLD 100\nST 0x100\n",
        [(LOAD, 0x12345680, 1), (STORE, TOP, 1), (LOAD, 64, 1), (LOAD, 100, 1), (STORE, 256, 1)],
    ),
    "csv": (
        f"kind, address, size\nread, 0x10, 8\nW, {TOP}, 16\nM, 100, 4\n",
        [(LOAD, 16, 8), (STORE, TOP, 16), (LOAD, 100, 4), (STORE, 100, 4)],
    ),
}  # fmt: skip

VARIANTS = {
    "as is": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "bom": lambda text: "\ufeff" + text,
    "upper": lambda text: text.upper().replace("NIL", "nil"),
    "lower": str.lower,
    "tabs": lambda text: text.replace(" ", "\t"),
    "wide": lambda text: "  " + text.replace(" ", "   ").replace("\n", " \n  "),
    "comments": lambda text: "# made yesterday\n" + text,
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("format", SAMPLES)
def test_format_is_recognised_and_read_however_it_was_saved(tmp_path, format, variant):
    text, expected = SAMPLES[format]
    trace = opened(tmp_path, VARIANTS[variant](text))
    assert (trace.format, rows(trace)) == (format, expected)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("format", SAMPLES)
def test_malformed_line_is_named(tmp_path, format, ending):
    text = SAMPLES[format][0] + "\nnot a record\n"
    with pytest.raises(InputError, match=rf"trace, line {text.count(chr(10))}: .*'not a record'"):
        rows(opened(tmp_path, text.replace("\n", ending)))


@pytest.mark.parametrize(
    ("format", "line"),
    [
        ("lackey", "I  0401ab70"),
        ("lackey", "I  0401ab7g,3"),
        ("lackey", "I  ,3"),
        ("lackey", " L 10000000000000000,8"),
        ("lackey", " L 10,65536"),
        ("lackey", " L 10,8 9"),
        ("lackey", " X 10,8"),
        ("din", "6 10"),
        ("din", "0 10z"),
        ("din", "0"),
        ("din", "0 -10"),
        ("xdin", "r 10"),
        ("xdin", "r 10 10000"),
        ("dramsim3", "0x10 WRTIE 5"),
        ("dramsim3", "0x10 READ"),
        ("dramsim3", f"0x10 READ {2**63}"),
        ("cores", "4096 r 10"),
        ("cores", "0 x 10"),
        ("ramulator-cpu", f"1 {2**64}"),
        ("ramulator-cpu", "1 12ab"),
        ("ramulator-memory", "0x10 Q"),
        ("pinatrace", "0x10: R"),
    ],
)
def test_near_misses_are_refused(tmp_path, format, line):
    with pytest.raises(InputError, match="line 1: expected"):
        rows(opened(tmp_path, line + "\n", format))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 64), st.integers(0, 2**64 - 1), st.integers(0, 22))))
def test_numbers_of_every_length(tmp_path, cases):
    values = [(value >> shift, width) for shift, value, width in cases]
    text = "".join(f"LD {value:0{width}}\n{value:0{width}x} R\n" for value, width in values)
    found = column(opened(tmp_path, text, "ramulator-memory"), "address")
    assert found == [value for value, _ in values for _ in range(2)]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("shift", range(8))
def test_lines_are_whole_and_counted_across_buffers(tmp_path, ending, shift):
    count = 2 * LONGEST_LINE // 6
    text = " " * shift + f"1 abc{ending}" * count
    blocks = list(opened(tmp_path, text, "din").blocks())
    assert sum(map(len, blocks)) == count
    assert all((block.address == 0xABC).all() for block in blocks)
    with pytest.raises(InputError, match=f"line {count + 1}:"):
        list(opened(tmp_path, text + "oops", "din").blocks())


def test_blocks_that_are_kept_do_not_change(tmp_path):
    addresses = range(0, 4 * 500_000, 4)
    trace = opened(tmp_path, "".join(f"0 {address:x}\n" for address in addresses), "din")
    kept = [block.address[1:].view("i8") for block in trace.blocks()]
    assert len(kept) > 3
    assert all(part[0] - before[-1] == 8 for before, part in itertools.pairwise(kept))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: a line may have at most"):
        rows(opened(tmp_path, "0 10\n" + "0" * 2 * LONGEST_LINE, "din"))


BANNER = "==12== Lackey, an example Valgrind tool\n==12== \n"


def test_lackey_passes_over_what_shares_its_stream(tmp_path, caplog):
    text = BANNER + "SB 0400\nI am done\nI  00000400,2\n50%... L 00000800,4\n--12-- note\n"
    assert rows(opened(tmp_path, text)) == [(FETCH, 0x400, 2), (LOAD, 0x800, 4)]
    assert "program's output, from line 4" in caplog.text
    with pytest.raises(InputError, match="line 8"):
        rows(opened(tmp_path, text + "I  0401"))


def test_lackey_without_trace_mem(tmp_path):
    with pytest.raises(InputError, match="--trace-mem=yes"):
        opened(tmp_path, BANNER + "==12== Counted 1 call to main()\n")


def test_traits_say_what_a_trace_knows(tmp_path):
    assert opened(tmp_path, " L 10,4\n").traits == Traits(sizes=True)
    assert opened(tmp_path, " L 10,4\nI  20,1\n").traits.instructions
    assert opened(tmp_path, "9 64\n").traits == Traits(instructions=True, filtered=None)
    unfiltered = opened(tmp_path, "9 64 W\n0 128\n")
    assert unfiltered.traits == Traits(instructions=True)
    assert column(unfiltered, "kind") == [Kind.COMPUTE, STORE, LOAD]


def test_cores_keep_their_numbers_and_order(tmp_path):
    trace = opened(tmp_path, "2 w a0\n0 r b0\n2 r c0\n2 r d0\n")
    assert [column(trace, "address", core) for core in range(trace.threads)] == [
        [0xB0], [], [0xA0, 0xC0, 0xD0]
    ]  # fmt: skip
    assert order(trace) == [2, 0, 2, 2]


def test_pinatrace_variants(tmp_path, caplog):
    simple = opened(tmp_path, "#\n# Memory Access Trace\n#\n0x40: W  0x7ff0  8  0x1f\n#eof\n")
    assert rows(simple, columns=["pc", "address", "size"]) == [(0x40, 0x7FF0, 8)]
    assert rows(opened(tmp_path, "W 3212859348\nR 10\n")) == [(STORE, 3212859348, 1), (LOAD, 10, 1)]
    assert column(opened(tmp_path, "R 10\nW 7ffe\n"), "address") == [0x10, 0x7FFE]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    threads = opened(tmp_path, "0x40: R 0x10; TID: 7\n0x44: W 0x20 ; TID: 3\n")
    assert (order(threads), column(threads, "pc", 0)) == ([1, 0], [0x44])
    assert "may be truncated" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "PC,Address,R/W,Thread ID\n0x4,0x10,R,5\n0x8,0x20,W,5\n",
        "My trace;;\n\nthread;op;pc;addr\n5;load;4;16\n;;;\n5;store;8;32\n",
        '"tid"\t"is_write"\t"ip"\t"Address (hex)"\n"5"\t"False"\t"4"\t"10"\n5\tTrue\t8\t20\n',
        ',note,pc,address,kind,,\n0,"a, ""b""",4,16,0,,\n1,,8,32,1,,\n',
    ],
)
def test_csv_as_tools_save_it(tmp_path, text):
    found = rows(opened(tmp_path, text), columns=["kind", "address", "pc"])
    assert found == [(LOAD, 16, 4), (STORE, 32, 8)]


def test_csv_reads_a_column_as_hex_if_it_has_hex_letters(tmp_path):
    assert column(opened(tmp_path, "address\n10\n1f\n"), "address") == [16, 31]
    assert column(opened(tmp_path, "address\n10\n15\n"), "address") == [10, 15]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("address,addr\n1,2\n", "address and addr mean the same"),
        ("address,kind\n1,R\n1.4E+14,R\n", "line 3"),
        ("address,kind\n#N/A,R\n", "line 2"),
        ("address,kind\n1,\n", "line 2"),
        ("address,kind\n1\n", "line 2"),
        ("address,kind\n1,R,7\n", "line 2"),
        ("address,kind\n1,prefetch\n", "line 2"),
        ("where,kind\n1,R\n", "a column named address"),
    ],
)
def test_csv_faults(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        rows(opened(tmp_path, text, "csv"))


def test_csv_names_the_columns_that_it_ignores(tmp_path, caplog):
    opened(tmp_path, "time,address,latency\n0,1,120\n")
    assert "ignoring the columns time, latency" in caplog.text


@pytest.mark.parametrize(
    ("name", "load", "store"),
    [
        ("is_read", 1, 0),
        ("IsRead", "TRUE", "FALSE"),
        ("read", "R", "W"),
        ("is_write", 0, 1),
        ("mode", "r", "w"),
        ("R/W", "R", "W"),
        ("(R/W)", "R", "W"),
        ("W/R", "Read", "Write"),
        ("anything", "LD", "ST"),
    ],
)
def test_csv_kinds_under_any_name(tmp_path, name, load, store):
    trace = opened(tmp_path, f"address,{name}\n16,{load}\n32,{store}\n")
    assert rows(trace) == [(LOAD, 16, 1), (STORE, 32, 1)]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("mode", 0, 1), ("R/W", 1, 0), ("direction", "in", "out"), ("wen", 0, 0), ("cmd", "R", "X")],
)
def test_csv_column_that_may_hold_kinds_is_never_passed_over(tmp_path, name, first, second):
    with pytest.raises(InputError, match=rf"{name}.*is_write or is_read"):
        rows(opened(tmp_path, f"address,{name}\n16,{first}\n32,{second}\n"))


def test_csv_kind_column_outranks_the_others(tmp_path):
    trace = opened(tmp_path, "address,mode,is_read,is_write\n16,user,1,0\n32,kernel,0,1\n")
    assert column(trace, "kind") == [LOAD, STORE]


@pytest.mark.parametrize("before", [1, 30_000])
@pytest.mark.parametrize("cell", ["00000100", "1e5", "1E5"])
@pytest.mark.parametrize("name", ["address", "pc"])
def test_csv_base_is_not_guessed(tmp_path, name, cell, before):
    text = "address,pc\n" + "100,0\n" * before + (f"4,{cell}" if name == "pc" else f"{cell},4")
    with pytest.raises(InputError, match=f"line {before + 2}: .* {name} '{cell}' is ambiguous"):
        rows(opened(tmp_path, text))


def test_csv_header_may_state_the_base(tmp_path):
    assert rows(opened(tmp_path, "addr (hex),size_hex\n0100,10\n1e5,8\n")) == [
        (LOAD, 256, 16), (LOAD, 485, 8)
    ]  # fmt: skip
    assert column(opened(tmp_path, "address (dec)\n00000100\n"), "address") == [100]
    assert column(opened(tmp_path, "address\n0100\n1e5\nff\n"), "address") == [256, 485, 255]


@pytest.mark.parametrize("address", ["00000100", "1e5"])
def test_pinatrace_base_is_not_guessed(tmp_path, address):
    with pytest.raises(InputError, match=f"ambiguous.*'W {address}'"):
        rows(opened(tmp_path, f"R 100\nW {address}\n", "pinatrace"))
