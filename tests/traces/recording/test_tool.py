"""The tool agrees with valgrind's headers, and says why where it cannot be built."""

import shutil
import subprocess

import pytest

from simulator import InputError
from traces import Command
from traces.recording import selfcheck
from traces.recording.build import built_tool, find_valgrind
from traces.recording.tool.headers import STRUCTURES, Vg

HEADERS = ("basics", "vki", "vkiscnums", "tooliface", "aspacemgr", "threadstate")


def test_structures_and_constants_are_those_of_the_headers(build):
    claims = [
        f"{name.replace('NR_', '__NR_')} == {constant.value}"
        for name, constant in Vg.__members__.items()
    ]
    for (structure, member), dtype in STRUCTURES.items():
        for field, (kind, offset) in dtype.fields.items():
            path = f"{member}.{field}".lstrip(".")
            if field != "before":
                claims.append(f"__builtin_offsetof({structure}, {path}) == {offset}")
                claims.append(f"sizeof((({structure} *) 0)->{path}) == {kind.itemsize}")
    lines = [f'#include "pub_tool_{header}.h"' for header in HEADERS]
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    lines.insert(len(HEADERS), '#include "libvex_guest_amd64.h"')
    folder = find_valgrind().resolve().parents[1] / "include/valgrind"
    platform = ("-DVGA_amd64", "-DVGO_linux", "-DVGP_amd64_linux")
    build("\n".join(lines), "-c", f"-I{folder}", *platform)


def test_a_tool_that_records_wrongly_is_refused(out, monkeypatch):
    tool = built_tool()
    selfcheck.check(tool, out.parent)
    monkeypatch.setattr(selfcheck, "EXPECTED", selfcheck.EXPECTED[1:])
    with pytest.raises(InputError, match="does not work with this valgrind"):
        selfcheck.check(tool, out.parent)


def test_missing_packages_are_named(out, monkeypatch):
    real, true, folder = find_valgrind(), shutil.which("true"), out.with_name("bin")
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("ARCHSIM_CACHE_DIR", str(out.with_name("cache")))
    with pytest.raises(InputError, match="apt install valgrind"):
        Command([true])
    shutil.copy(true, folder / "valgrind")
    with pytest.raises(InputError, match=r"libcoregrind.*valgrind-devel"):
        Command([true])
    (folder / "valgrind").unlink()
    (folder / "valgrind").symlink_to(real)
    with pytest.raises(InputError, match="apt install binutils"):
        Command([true])


def test_the_tool_is_built_once(out, monkeypatch):
    tool = built_tool()
    monkeypatch.setattr(subprocess, "run", None)
    assert built_tool() == tool
