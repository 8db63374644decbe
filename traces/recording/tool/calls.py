"""Following calls: of the function that the user chose, and of those that synchronise threads.

A call is seen at its function's first instruction. It is over once a `ret` leaves the stack pointer
above where it was then, which holds for tail calls and exceptions too.
"""

import enum
from typing import Any

import numpy as np

from simulator.compiler.freestanding import address_of, call, native, text, view
from traces.recording.tool.headers import Registers
from traces.recording.tool.output import (
    BYTE,
    HELD_AT_ENTRY,
    NAME_BYTES,
    WORD,
    add_sync,
    is_outside,
    run_bytes,
    send_event,
    state,
    thread,
)
from traces.recording.tool.protocol import ENDLESS, Frame, Sync


class Call(enum.IntEnum):
    NONE = 0
    LOCK = 1  # it has the mutex if it returns 0
    SHARE = 2  # the same, for reading
    SET = 3  # it always has the mutex
    TEST = 4  # it has the mutex unless it returns 0
    UNLOCK = 5
    WAIT = 6  # on a condition variable, with a mutex
    SIGNAL = 7
    BROADCAST = 8
    JOIN = 9  # it has joined a thread if it returns 0


_TIMED = ("", "try", "timed", "clock")
_FUNCTIONS = {
    Call.LOCK: [
        f"pthread_{kind}{how}{lock}"
        for kind, lock in [("mutex_", "lock"), ("rwlock_", "wrlock"), ("spin_", "lock")]
        for how in _TIMED
    ],
    Call.SHARE: [f"pthread_rwlock_{how}rdlock" for how in _TIMED],
    Call.SET: ["omp_set_lock", "omp_set_nest_lock", "GOMP_critical_name_start"],
    Call.TEST: ["omp_test_lock", "omp_test_nest_lock"],
    Call.UNLOCK: [
        "pthread_mutex_unlock", "pthread_rwlock_unlock", "pthread_spin_unlock",
        "pthread_spin_init",  # the same code as that, under the name that valgrind prefers
        "omp_unset_lock", "omp_unset_nest_lock", "GOMP_critical_name_end",
    ],
    Call.WAIT: ["pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait"],
    Call.SIGNAL: ["pthread_cond_signal"],
    Call.BROADCAST: ["pthread_cond_broadcast"],
    Call.JOIN: ["pthread_join", *(f"pthread_{how}join_np" for how in _TIMED[1:])],
}  # fmt: skip
# These take no argument, so their mutexes are named 1 and 2.
_UNNAMED = ("GOMP_critical", "GOMP_atomic")
# As text, for valgrind's strstr: " name=" and then a digit each for its `Call` and its mutex.
_TABLE = "".join(
    [f" {name}={kind}0" for kind, names in _FUNCTIONS.items() for name in names]
    + [f" {n}_start={Call.SET}{i} {n}_end={Call.UNLOCK}{i}" for i, n in enumerate(_UNNAMED, 1)]
)
ZERO, UNDERSCORE, PARENTHESIS = b"0_("
CHOSEN = 100  # added to those two digits for the user's function
REGISTER_BYTES = Registers.itemsize


@native
def _key(name: int) -> int:
    """A name as the table has it: with no leading underscores, version, parameters or `.isra`."""
    while view(name, BYTE).value == UNDERSCORE:
        name += 1
    first = int(view(name, BYTE).value == PARENTHESIS)  # of "(anonymous namespace)"
    key, length = address_of("name"), first + call("vgPlain_strcspn", name + first, text("@(."))
    call("vgPlain_snprintf", key, min(length + 2, NAME_BYTES - 1), text(" %s"), name)
    return call("vgPlain_strcat", key, text("="))


@native
def choose_function(name: int) -> None:
    state().function = call("vgPlain_strdup", text("archsim"), _key(name))


@native
def role_of(pc: int) -> int:
    """For `on_call`; 0 unless a function that is followed begins here."""
    name, epoch = address_of("scratch"), call("vgPlain_current_DiEpoch")
    if not np.uint8(call("vgPlain_get_fnname_if_entry", epoch, pc, name)):
        return 0
    key, role = _key(view(name, WORD).value), 0
    row = call("vgPlain_strstr", text(_TABLE), key)
    if row:
        digits = row + call("vgPlain_strlen", key)
        role = 10 * (int(view(digits, BYTE).value) - ZERO) + view(digits + 1, BYTE).value - ZERO
    if state().function and not np.int32(call("vgPlain_strcmp", key, state().function)):
        role += CHOSEN
    return role


@native
def _registers() -> Any:
    place = address_of("registers")
    call("vgPlain_get_shadow_regs_area", state().thread, place, 0, 0, REGISTER_BYTES)
    return view(place, Registers)


@native
def watch_returns() -> None:
    own = thread()
    state().return_above = min(own.call_sp or ENDLESS, own.function_sp or ENDLESS)


def on_call(role: int) -> int:
    own, kind, unnamed = thread(), role % CHOSEN // 10, role % 10
    if role >= CHOSEN and not own.function_sp:
        if is_outside():
            run_bytes().value = state().kept
        own.function_sp = _registers().guest_RSP
        state().inside += 1
        for place in range(HELD_AT_ENTRY):
            if own.held[place]:
                send_event(Frame.HOLDING.value, own.held[place])
    if kind and state().threaded and not own.call_sp:
        registers = _registers()
        own.call, own.call_sp = kind, registers.guest_RSP
        own.argument = unnamed or registers.guest_RDI
        if kind == Call.UNLOCK:
            add_sync(Sync.RELEASE.value, own.argument)
        elif kind == Call.WAIT:
            own.argument = registers.guest_RSI
            add_sync(Sync.RELEASE.value, own.argument)
            send_event(Frame.SLEEP.value, registers.guest_RDI)
        elif kind == Call.SIGNAL:
            send_event(Frame.SIGNAL.value, own.argument)
        elif kind == Call.BROADCAST:
            send_event(Frame.BROADCAST.value, own.argument)
    watch_returns()
    return 0


def on_return() -> int:
    own, registers = thread(), _registers()
    if 0 < own.call_sp < registers.guest_RSP:
        kind, zero, own.call_sp = own.call, np.int32(registers.guest_RAX) == 0, 0
        if kind == Call.WAIT:
            send_event(Frame.WOKEN.value, 0)
        if kind in (Call.WAIT.value, Call.SET.value) or kind == (Call.LOCK if zero else Call.TEST):
            add_sync(Sync.ACQUIRE.value, own.argument)
        elif kind == Call.SHARE and zero:
            add_sync(Sync.SHARE.value, own.argument)
        elif kind == Call.JOIN and zero:
            send_event(Frame.JOINED.value, own.argument)
    if own.function_sp < registers.guest_RSP:
        leave_function()
    watch_returns()
    return 0


@native
def leave_function() -> None:
    if thread().function_sp:
        thread().function_sp, state().kept = 0, run_bytes().value
        state().inside -= 1
        if is_outside() and state().threaded:
            send_event(Frame.GAP.value, 0)
