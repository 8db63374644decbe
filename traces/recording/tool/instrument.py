"""Adding statements to valgrind's translations, so that they count or record themselves.

The additions are loads and stores, not calls. Each way out of a translation stores its own total,
which a later way out overwrites. So a block that faults half way leaves nothing behind.
"""

import numpy as np

from simulator.compiler.freestanding import address_of, call, native, text, view
from traces.recording.tool import headers as vex
from traces.recording.tool.calls import role_of
from traces.recording.tool.headers import Vg, offset_of
from traces.recording.tool.output import (
    RUN_FULL,
    STATE,
    WORD,
    WORD_BYTES,
    add_entry,
    progress,
    send_mapping,
)
from traces.recording.tool.protocol import ENCODING_BYTES, PROGRESS, Entry

EXECUTED_OFFSET, ATOMIC_OFFSET = offset_of(PROGRESS, "executed"), offset_of(STATE, "atomic_at")
RETURN_OFFSET, SP_OFFSET = offset_of(STATE, "return_above"), offset_of(vex.Registers, "guest_RSP")
SIGN_BIT = -(2**63)
TYPES = np.dtype([("result", vex.ENUM), ("loaded", vex.ENUM)])
LOADED_OFFSET = offset_of(TYPES, "loaded")
I1, I64, LITTLE_ENDIAN = Vg.Ity_I1.value, Vg.Ity_I64.value, Vg.Iend_LE.value
ALWAYS = 0  # in place of a guard


@native
def _constant(value: int) -> int:
    return call("mkIRExpr_HWord", value)


@native
def _assign(out: int, kind: int, expression: int) -> int:
    """Operands must be temporaries or constants, so every result gets a temporary."""
    temporary = call("newIRTemp", view(out, vex.IRSB).tyenv, kind)
    call("addStmtToIRSB", out, call("IRStmt_WrTmp", temporary, expression))
    return call("IRExpr_RdTmp", temporary)


@native
def _load(out: int, address: int) -> int:
    return _assign(out, I64, call("IRExpr_Load", LITTLE_ENDIAN, I64, _constant(address)))


@native
def _store(out: int, place: int, value: int) -> None:
    call("addStmtToIRSB", out, call("IRStmt_Store", LITTLE_ENDIAN, place, value))


@native
def _plus(out: int, value: int, number: int) -> int:
    return _assign(out, I64, call("IRExpr_Binop", Vg.Iop_Add64.value, value, _constant(number)))


@native
def _statement(translation: int, index: int) -> int:
    return view(view(translation, vex.IRSB).stmts + index * WORD_BYTES, WORD).value


@native
def _is_instruction(statement: int) -> bool:
    """One that valgrind cannot decode has no length, and never runs."""
    return view(statement, vex.IRStmt).tag == Vg.Ist_IMark and view(statement, vex.IMark).len > 0


@native
def counting(translation: int) -> int:
    """A copy that adds its instructions to those executed."""
    out = call("deepCopyIRSBExceptStmts", translation)
    counter = address_of("progress") + EXECUTED_OFFSET
    before, count, stored = _load(out, counter), 0, 0
    for index in range(view(translation, vex.IRSB).stmts_used):
        statement = _statement(translation, index)
        count += _is_instruction(statement)
        if view(statement, vex.IRStmt).tag == Vg.Ist_Exit and count > stored:
            _store(out, _constant(counter), _plus(out, before, count))
            stored = count
        call("addStmtToIRSB", out, statement)
    if count > stored:
        _store(out, _constant(counter), _plus(out, before, count))
    return out


@native
def _size_of_type(kind: int) -> int:
    return int(np.int32(call("sizeofIRType", kind)))


@native
def _size_of(out: int, value: int) -> int:
    return _size_of_type(call("typeOfIRExpr", view(out, vex.IRSB).tyenv, value))


@native
def _access(out: int, statement: int, has_loaded: bool) -> tuple[bool, bool, int, int, int]:
    """Whether a statement loads and whether it stores; then its address, size and guard."""
    tag = view(statement, vex.IRStmt).tag
    if tag == Vg.Ist_WrTmp:
        value = view(statement, vex.WrTmp).data
        if view(value, vex.IRExpr).tag == Vg.Iex_Load:
            load = view(value, vex.Load)
            return True, False, load.addr, _size_of_type(load.ty), ALWAYS
    elif tag == Vg.Ist_Store:
        store = view(statement, vex.Store)
        return False, True, store.addr, _size_of(out, store.data), ALWAYS
    elif tag == Vg.Ist_LoadG:
        masked_load = view(view(statement, vex.LoadG).details, vex.IRLoadG)
        types = address_of("scratch")
        call("typeOfIRLoadGOp", masked_load.cvt, types, types + LOADED_OFFSET)
        size = _size_of_type(view(types, TYPES).loaded)
        return True, False, masked_load.addr, size, masked_load.guard
    elif tag == Vg.Ist_StoreG:
        masked = view(view(statement, vex.StoreG).details, vex.IRStoreG)
        return False, True, masked.addr, _size_of(out, masked.data), masked.guard
    elif tag == Vg.Ist_CAS:
        swap = view(view(statement, vex.CAS).details, vex.IRCAS)
        size = _size_of(out, swap.dataLo) * (2 if swap.dataHi else 1)
        # `lock add` arrives as a load and a swap, and `cmpxchg` as a swap alone.
        return not has_loaded, True, swap.addr, size, ALWAYS
    elif tag == Vg.Ist_Dirty:
        helper = view(view(statement, vex.Dirty).details, vex.IRDirty)
        loads = helper.mFx == Vg.Ifx_Read or helper.mFx == Vg.Ifx_Modify
        stores = helper.mFx == Vg.Ifx_Write or helper.mFx == Vg.Ifx_Modify
        return loads, stores, helper.mAddr, int(helper.mSize), helper.guard
    return False, False, 0, 0, ALWAYS


@native
def _has_bit(out: int, value: int, bit: int) -> int:
    """Other comparisons are numbered differently from one valgrind to the next."""
    masked = _assign(out, I64, call("IRExpr_Binop", Vg.Iop_And64.value, value, _constant(bit)))
    return _assign(out, I1, call("IRExpr_Binop", Vg.Iop_CmpNE64.value, masked, _constant(0)))


@native
def _call_if(out: int, guard: int, function: int, arguments: int) -> None:
    helper = call("unsafeIRDirty_0_N", 0, text("archsim"), function, arguments)
    if guard != ALWAYS:
        view(helper, vex.IRDirty).guard = guard
    call("addStmtToIRSB", out, call("IRStmt_Dirty", helper))


@native
def _begin(out: int, translation: int, pc: int) -> int:
    """Send the buffer if it is full, and give the offset of its free part."""
    send_mapping(pc)
    add_entry(Entry.BEGIN.value, 0, 0)
    role = role_of(pc)
    if role:
        _call_if(out, ALWAYS, address_of("on_call"), call("mkIRExprVec_1", _constant(role)))
    used = _load(out, address_of("run_bytes"))
    for index in range(view(translation, vex.IRSB).stmts_used):
        if view(_statement(translation, index), vex.IRStmt).tag == Vg.Ist_CAS:
            _store(out, _constant(address_of("state") + ATOMIC_OFFSET), used)
    _call_if(out, _has_bit(out, used, RUN_FULL), address_of("on_full"), call("mkIRExprVec_0"))
    return _load(out, address_of("run_bytes"))


@native
def _watch_return(out: int) -> None:
    above = _load(out, address_of("state") + RETURN_OFFSET)
    stack = _assign(out, I64, call("IRExpr_Get", SP_OFFSET, I64))
    depth = _assign(out, I64, call("IRExpr_Binop", Vg.Iop_Sub64.value, above, stack))
    _call_if(out, _has_bit(out, depth, SIGN_BIT), address_of("on_return"), call("mkIRExprVec_0"))


@native
def _put(out: int, start: int, word: int, value: int) -> None:
    _store(out, _plus(out, start, address_of("run") + word * WORD_BYTES), value)


@native
def _end_block(out: int, start: int, words: int, destination: int) -> None:
    add_entry(Entry.EXIT.value, destination, 0)
    _put(out, start, 0, _constant(progress().blocks))
    _store(out, _constant(address_of("run_bytes")), _plus(out, start, words * WORD_BYTES))
    progress().blocks += 1


@native
def recording(translation: int) -> int:
    """A copy that writes its block's number and addresses. Its blocks are described once, here."""
    out = call("deepCopyIRSBExceptStmts", translation)
    start, words = 0, 1  # the first word is the block's number
    begun = has_loaded = False
    for index in range(view(translation, vex.IRSB).stmts_used):
        statement = _statement(translation, index)
        if _is_instruction(statement):
            mark = view(statement, vex.IMark)
            if not begun:
                start = _begin(out, translation, mark.addr)
            entry = add_entry(Entry.FETCH.value, mark.addr, mark.len)
            call("vgPlain_memcpy", entry, mark.addr, min(mark.len, ENCODING_BYTES))
            begun, has_loaded = True, False
        elif begun and view(statement, vex.IRStmt).tag == Vg.Ist_Exit:
            _end_block(out, start, words, view(view(statement, vex.Exit).dst, vex.IRConst).U64)
        elif begun:  # anything earlier is valgrind's own
            loads, stores, address, size, guard = _access(out, statement, has_loaded)
            if (loads or stores) and guard != ALWAYS:
                address = _assign(out, I64, call("IRExpr_ITE", guard, address, _constant(0)))
            for kind, happens in (Entry.LOAD.value, loads), (Entry.STORE.value, stores):
                if happens:
                    add_entry(kind, 0, size)
                    _put(out, start, words, address)
                    words += 1
            has_loaded |= loads
        call("addStmtToIRSB", out, statement)
    if begun:
        following, destination = view(translation, vex.IRSB).next, 0
        if view(following, vex.IRExpr).tag == Vg.Iex_Const:
            destination = view(view(following, vex.Const).con, vex.IRConst).U64
        _end_block(out, start, words, destination)
        if view(translation, vex.IRSB).jumpkind == Vg.Ijk_Ret:
            _watch_return(out)
    return out
