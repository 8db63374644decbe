"""Building the tool on first use. It links valgrind's libraries, so it is never shipped."""

import hashlib
import logging
import shutil
import subprocess
import tempfile
from pathlib import Path

import numba

from simulator import InputError, atomic_output
from simulator.compiler import cache_folder, freestanding
from traces.recording import selfcheck
from traces.recording.process import PLATFORM

log = logging.getLogger("archsim.traces")

LIBRARY_FOLDERS = ("lib/x86_64-linux-gnu/valgrind", "lib64/valgrind", "lib/valgrind")
LIBRARIES = [f"lib{name}-{PLATFORM}.a" for name in ("coregrind", "vex", "gcc-sup")]
LOAD_ADDRESS = 0x58000000  # where valgrind expects a tool


def _missing(what: str, debian: str, fedora: str) -> InputError:
    return InputError(
        f"recording needs {what}; install it with `sudo apt install {debian}` or "
        f"`sudo dnf install {fedora}`"
    )


def find_valgrind() -> Path:
    if not (found := shutil.which("valgrind")):
        raise _missing("valgrind, which is not on PATH", "valgrind", "valgrind")
    return Path(found)


def _libraries() -> list[Path]:
    prefix = find_valgrind().resolve().parent.parent
    for folder in LIBRARY_FOLDERS:
        paths = [prefix / folder / name for name in LIBRARIES]
        if all(path.is_file() for path in paths):
            return paths
    what = f"valgrind's {LIBRARIES[0]}, which is not under {prefix}"
    raise _missing(what, "valgrind", "valgrind-devel valgrind-tools-devel")


def built_tool() -> Path:
    """The tool for this valgrind and this archsim, from the cache if it is there."""
    libraries = _libraries()
    sources = [Path(freestanding.__file__), *sorted(Path(__file__).with_name("tool").glob("*.py"))]
    key = (
        numba.__version__,
        [path.read_bytes() for path in sources],
        [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in libraries],
    )
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    tool = cache_folder().resolve() / f"recorder-{digest}-{PLATFORM}"
    if not tool.is_file():
        _build(tool, libraries)
    return tool


def _build(tool: Path, libraries: list[Path]) -> None:
    from traces.recording.tool.callbacks import tool_object

    if not shutil.which("ld"):
        raise _missing("the linker ld, which is not on PATH", "binutils", "binutils")
    log.info("building the recorder, which later runs will not need to do")
    try:
        tool.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="building-", dir=tool.parent)
    except OSError as error:
        raise InputError(f"the recorder cannot be kept ({error}); set ARCHSIM_CACHE_DIR") from None
    with scratch as name, atomic_output(tool) as partial:
        code, linked = Path(name) / "tool.o", Path(name) / tool.name
        code.write_bytes(tool_object())
        options = ["-static", "-u", "_start", "-z", "noexecstack", "--strip-debug"]
        placed = f"-Ttext-segment={LOAD_ADDRESS:#x}"
        command = ["ld", *options, placed, "-o", linked, code, "-(", *libraries, "-)"]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"the recorder does not link with this valgrind:\n{done.stderr}")
        selfcheck.check(linked, Path(name))
        linked.replace(partial)
