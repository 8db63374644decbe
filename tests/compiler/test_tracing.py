"""Traced arrays give numpy's values, and record each access where numpy would make it."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from simulator import InputError
from simulator.plugins import Kind, Operation
from simulator.threads import Workload, compute, just_loaded, skippable, untraced
from tests.threads.helpers import around, records

BASE = 0x1000_0000
L, S, C = Kind.LOAD, Kind.STORE, Kind.COMPUTE
RECORD = np.dtype([("value", "f4"), ("row", "i4"), ("label", "i4")])


def accesses(workload):
    block = records(workload)
    return list(zip(block.kind, (block.address - BASE).tolist(), block.size, strict=True))


@njit
def _bump(table, row, column):
    table[row, column] += 1


def two_dimensions(thread, table):
    _bump(table, 1, 2)
    table[0][-1] = table.shape[1] + len(table) + table.size + table.ndim


def test_elements_through_helpers_rows_and_negative_indices():
    workload = around(two_dimensions, table=np.zeros((2, 3), np.int32))
    assert accesses(workload) == [(L, 20, 4), (S, 20, 4), (S, 8, 4)]
    assert workload.run_natively() == {"table": [[0, 0, 13], [0, 0, 1]]}


def slices(thread, a):
    total = 0
    for value in a[4:0:-2]:
        total += value
    for index, value in enumerate(a[:1]):
        total += index + value
    a[5:] = total
    a[1:3] = a[0:2]


def test_slices_iteration_and_assignment():
    assert accesses(around(slices, a=np.arange(7, dtype=np.int16))) == [
        *[(L, 8, 2), (L, 4, 2), (L, 0, 2), (S, 10, 2), (S, 12, 2)],
        *[(L, 2, 2), (S, 4, 2), (L, 0, 2), (S, 2, 2)],
    ]


def fields(thread, rows):
    rows[0].label = rows[1].row
    rows[2] = rows[0]
    rows[1]["value"] = rows["label"][2] + rows.row[1]


def test_records_touch_only_the_fields_used():
    workload = around(fields, rows=np.array([(0, 0, 0), (0, 7, 0), (0, 0, 0)], RECORD))
    assert accesses(workload) == [
        *[(L, 16, 4), (S, 8, 4), (L, 0, 12), (S, 24, 12)],
        *[(L, 32, 4), (L, 16, 4), (S, 12, 4)],
    ]
    assert workload.run_natively()["rows"] == [[0, 0, 7], [14, 7, 0], [0, 0, 7]]


def any_slice(thread, table, bounds):
    start, stop, step, column = untraced(bounds)
    for row in table[start:stop:step]:
        row[column] += 1


@settings(max_examples=40, deadline=None)
@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-3, 3).filter(bool), st.integers(-3, 2))
def test_any_slice_touches_what_numpy_selects(start, stop, step, column):
    bounds = np.array([start, stop, step, column])
    workload = around(any_slice, table=np.zeros((7, 3)), bounds=bounds)
    expected = (8 * np.arange(21).reshape(7, 3))[start:stop:step, column].tolist()
    stored = [a - BASE for b in workload.blocks() for a in b.address[b.kind == S].tolist()]
    assert stored == expected


def two_sites(thread, a):
    for index in range(3):
        a[index] = a[index] + a[3]
    compute(thread, integer=2, float_divide=1)
    compute(a, 0, 5)


def test_each_site_has_its_own_pc_and_compute_has_classes():
    block = records(around(two_sites, a=np.zeros(4)))
    pcs = block.pc[:9].reshape(3, 3)
    assert (pcs == pcs[0]).all() and len(set(pcs[0])) == 3
    assert list(zip(block.kind[9:], block.address[9:], block.size[9:], strict=True)) == [
        (C, 2, Operation.INTEGER),
        (C, 1, Operation.FLOAT_DIVIDE),
        (C, 5, Operation.MULTIPLY),
    ]


@njit
def _next(links, node):
    return links[node]


def chase(thread, links, other):
    node = 0
    for index in range(2):
        node = links[node]
        other[node + 1] = other[index]
    other[just_loaded(links, _next(links, 0))] = 0


def test_an_address_depends_on_the_load_it_was_computed_from():
    block = records(around(chase, links=np.array([1, 2, 0]), other=np.zeros(4)))
    assert block.kind.tolist() == [L, L, S, L, L, S, L, S]
    assert block.dependence.tolist() == [0, 0, 2, 2, 0, 2, 0, 1]


def marked(thread, a):
    a[1] = skippable(a, 0, -1)
    thread.leave_region()
    a[2] = skippable(a, 1, -1) + 1
    thread.enter_region()
    a[3] = a[2]


def test_marks_and_the_region_of_interest():
    workload = around(marked, a=np.array([5, 0, 0, 0]))
    assert accesses(workload) == [(Kind.SKIPPABLE_LOAD, 0, 8), (S, 8, 8), (L, 16, 8), (S, 24, 8)]
    assert workload.run_natively() == {"a": [5, 5, 6, 6]}


class Pair(NamedTuple):
    traced: np.ndarray
    plain: np.ndarray
    scale: float


def copy_pair(outer):
    pair = outer[0]
    pair.traced[0] = pair.plain[0] * pair.scale


class Nested(Workload):
    def prepare(self, program):
        return program.zeros("a", 4, np.float32)

    def run(self, thread, data):
        thread.call(copy_pair, (Pair(data[2:], np.ones(1), 3.0),))
        compute(thread, integer=4)


def test_views_inside_tuples_are_traced_and_other_arrays_are_not():
    assert accesses(Nested())[0] == (S, 8, 4)
    assert records(Nested()).kind.tolist() == [S, C]


def beyond(thread, a):
    a[len(a)] = 1


def whole_array(thread, a):
    a[0] = np.sum(a)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (
            beyond,
            f"thread 0 failed.*out of range in beyond, line {beyond.__code__.co_firstlineno + 1}",
        ),
        (whole_array, r"(?s)does not compile.*np\.sum\(a\).*write the loop"),
    ],
)
def test_faults_name_their_place(kernel, message):
    with pytest.raises(InputError, match=message):
        records(around(kernel, a=np.zeros(2)))
