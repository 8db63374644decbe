"""What the tool uses of valgrind's headers, by their names. A test compares each with them."""

import enum
from typing import Any

import numpy as np

POINTER, LONG, INT, ENUM = "<i8", "<i8", "<i4", "<i4"

STRUCTURES: dict[tuple[str, str], np.dtype[Any]] = {}  # by C type, and member of its union


def _structure(name: str, member: str = "", /, **fields: str) -> np.dtype[Any]:
    """The first fields of a C structure, or of one member of its union, aligned as in C."""
    before = [("before", LONG)] if member else []  # the tag, and its padding
    STRUCTURES[name, member] = np.dtype([*before, *fields.items()], align=True)
    return STRUCTURES[name, member]


def offset_of(structure: Any, field: str) -> int:
    return int(structure.fields[field][1])


IRSB = _structure(
    "IRSB", tyenv=POINTER, stmts=POINTER, stmts_size=INT, stmts_used=INT, next=POINTER,
    jumpkind=ENUM,
)  # fmt: skip

IRStmt = _structure("IRStmt", tag=ENUM)
IMark = _structure("IRStmt", "Ist.IMark", addr=LONG, len=INT)
WrTmp = _structure("IRStmt", "Ist.WrTmp", tmp=INT, data=POINTER)
Store = _structure("IRStmt", "Ist.Store", end=ENUM, addr=POINTER, data=POINTER)
LoadG = _structure("IRStmt", "Ist.LoadG", details=POINTER)
StoreG = _structure("IRStmt", "Ist.StoreG", details=POINTER)
CAS = _structure("IRStmt", "Ist.CAS", details=POINTER)
Dirty = _structure("IRStmt", "Ist.Dirty", details=POINTER)
Exit = _structure("IRStmt", "Ist.Exit", guard=POINTER, dst=POINTER)

IRLoadG = _structure(
    "IRLoadG", end=ENUM, cvt=ENUM, dst=INT, addr=POINTER, alt=POINTER, guard=POINTER
)
IRStoreG = _structure("IRStoreG", end=ENUM, addr=POINTER, data=POINTER, guard=POINTER)
IRCAS = _structure(
    "IRCAS", oldHi=INT, oldLo=INT, end=ENUM, addr=POINTER,
    expdHi=POINTER, expdLo=POINTER, dataHi=POINTER, dataLo=POINTER,
)  # fmt: skip
IRDirty = _structure(
    "IRDirty", cee=POINTER, guard=POINTER, args=POINTER, tmp=INT, mFx=ENUM, mAddr=POINTER, mSize=INT
)

IRExpr = _structure("IRExpr", tag=ENUM)
Load = _structure("IRExpr", "Iex.Load", end=ENUM, ty=ENUM, addr=POINTER)
Const = _structure("IRExpr", "Iex.Const", con=POINTER)
IRConst = _structure("IRConst", "Ico", U64=LONG)

NSegment = _structure(
    "NSegment", kind=ENUM, start=LONG, end=LONG, smode=ENUM, dev=LONG, ino=LONG, offset=LONG
)
Registers = _structure(
    "VexGuestAMD64State", host_EvC_FAILADDR=LONG, host_EvC_COUNTER=INT, guest_RAX=LONG,
    guest_RCX=LONG, guest_RDX=LONG, guest_RBX=LONG, guest_RSP=LONG, guest_RBP=LONG,
    guest_RSI=LONG, guest_RDI=LONG,
)  # fmt: skip


class Vg(enum.IntEnum):
    """Constants."""

    Ity_I1 = 0x1101
    Ity_I64 = 0x1105
    Iend_LE = 0x1200
    Iop_Add64 = 0x1404
    Iop_Sub64 = 0x1408
    Iop_And64 = 0x1414
    Iop_CmpNE64 = 0x142C
    Iex_Load = 0x1908
    Iex_Const = 0x1909
    Ijk_Ret = 0x1A03
    Ifx_Read = 0x1B01
    Ifx_Write = 0x1B02
    Ifx_Modify = 0x1B03
    Ist_IMark = 0x1E01
    Ist_WrTmp = 0x1E05
    Ist_Store = 0x1E06
    Ist_LoadG = 0x1E07
    Ist_StoreG = 0x1E08
    Ist_CAS = 0x1E09
    Ist_Dirty = 0x1E0B
    Ist_Exit = 0x1E0D
    VexRegUpdUnwindregsAtMemAccess = 0x702
    VexRegUpdAllregsAtEachInsn = 0x704
    VG_INVALID_THREADID = 0
    VKI_O_WRONLY = 1
    VKI_O_RDWR = 2
    VKI_O_NONBLOCK = 0o4000
    VKI_SEEK_SET = 0
    VKI_EINTR = 4
    VKI_SIGKILL = 9
    VKI_PR_SET_PDEATHSIG = 1
    NR_sched_yield = 24  # with two underscores before it
    NR_clone = 56
    NR_execve = 59
    NR_futex = 202
    NR_execveat = 322
