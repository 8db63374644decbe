"""The functions that valgrind calls. Each takes and returns 64-bit words."""

import numpy as np

from traces.recording.tool.headers import ENUM, Vg
from traces.recording.tool.instrument import counting, recording
from traces.recording.tool.native import address_of, call, compile_object, native, text, view
from traces.recording.tool.output import VARIABLES, progress, send_all, send_header, state
from traces.recording.tool.protocol import PROGRESS, SKIP_MARGIN, Frame

PROGRESS_BYTES = PROGRESS.itemsize
BOOL, ENUMERATION = np.dtype([("value", "u1")]), np.dtype([("value", ENUM)])
FIRST_PAGE, ALL_MEMORY = 4096, 2**47
TRANSLATION_BYTES = 400  # roughly; valgrind sizes its cache by it

ASSEMBLY = """
@vgPlain_tl_pre_clo_init = global ptr @install
declare i64 @install()

define i64 @__popcountdi2(i64 %word) {  ; all that valgrind needs of libgcc
  %count = call i64 @llvm.ctpop.i64(i64 %word)
  ret i64 %count
}
"""
EXPORTS = ("vgPlain_tl_pre_clo_init", "__popcountdi2")


def install() -> int:
    call("vgPlain_details_name", text("archsim"))
    call("vgPlain_details_description", text("a recorder of traces"))
    call("vgPlain_details_copyright_author", text(""))
    call("vgPlain_details_bug_reports_to", text("archsim's maintainers"))
    call("vgPlain_details_avg_translation_sizeB", TRANSLATION_BYTES)
    nothing = address_of("do_nothing")
    start, translate, end = address_of("on_start"), address_of("on_translate"), address_of("on_end")
    call("vgPlain_basic_tool_funcs", start, translate, end)
    call("vgPlain_needs_command_line_options", address_of("on_option"), nothing, nothing)
    call("vgPlain_needs_syscall_wrapper", address_of("on_system_call"), nothing)
    call("vgPlain_track_stop_client_code", address_of("on_pause"))
    call("vgPlain_track_pre_thread_ll_create", address_of("on_thread"))
    call("vgPlain_atfork", 0, address_of("on_fork_in_parent"), address_of("on_fork_in_child"))
    # Before archsim's files are opened: if it has already gone, that fails.
    call("vgPlain_prctl", Vg.VKI_PR_SET_PDEATHSIG.value, Vg.VKI_SIGKILL.value, 0, 0, 0)
    return 0


@native
def _open_option(option: int, prefix: int, mode: int) -> int:
    """The file that the option names, out of the program's sight. 0 for another option."""
    length = call("vgPlain_strlen", prefix)
    if np.int32(call("vgPlain_strncmp", option, prefix, length)):
        return 0
    file = np.int32(call("vgPlain_fd_open", option + length, mode, 0))
    if file < 0:
        call("vgPlain_umsg", text("cannot open %s\n"), option + length)
        call("vgPlain_exit", 1)
    return int(np.int32(call("vgPlain_safe_fd", file)))


def on_option(option: int) -> int:
    pipe = _open_option(option, text("--pipe="), Vg.VKI_O_WRONLY.value)
    progress_file = _open_option(option, text("--progress="), Vg.VKI_O_RDWR.value)
    own = state()
    own.pipe, own.progress_file = pipe or own.pipe, progress_file or own.progress_file
    return 1 if pipe or progress_file else 0


@native
def _set_precision(updates: int) -> None:
    """As --px-file-backed. Only recording needs the slowest, which keeps unused loads."""
    view(address_of("vgPlain_clo_px_file_backed"), ENUMERATION).value = updates


@native
def _start_recording_if_due() -> bool:
    if state().recording or not state().pipe or progress().to_skip > SKIP_MARGIN:
        return False
    send_header(Frame.RECORDING.value, progress().to_skip, 0)
    state().recording, progress().to_skip = 1, 0
    _set_precision(Vg.VexRegUpdAllregsAtEachInsn.value)
    return True


def on_start() -> int:
    call("vgPlain_read", state().progress_file, address_of("progress"), PROGRESS_BYTES)
    _set_precision(Vg.VexRegUpdUnwindregsAtMemAccess.value)
    _start_recording_if_due()
    return 0


def on_translate(_closure: int, translation: int) -> int:
    return recording(translation) if state().recording else counting(translation)


def on_pause() -> int:
    if _start_recording_if_due():
        call("vgPlain_discard_translations", FIRST_PAGE, ALL_MEMORY, text("archsim"))
    return 0


def on_full() -> int:
    send_all()
    return 0


def on_system_call(_thread: int, number: int) -> int:
    """The call may never return: it may wait, kill the program or replace it."""
    send_all()
    if state().pipe and np.int32(number) in (Vg.NR_execve.value, Vg.NR_execveat.value):
        call("vgPlain_lseek", state().progress_file, 0, Vg.VKI_SEEK_SET.value)
        call("vgPlain_write", state().progress_file, address_of("progress"), PROGRESS_BYTES)
    return 0


def on_thread(parent: int, child: int) -> int:
    if np.int32(parent) == Vg.VG_INVALID_THREADID:
        state().thread = np.int32(child)
    else:
        send_header(Frame.THREAD.value, np.int32(child), 0)
    return 0


def on_fork_in_parent() -> int:
    send_header(Frame.CHILD.value, 0, 0)
    return 0


def on_fork_in_child() -> int:
    """A child sends nothing, and a program that it starts runs without valgrind."""
    if state().pipe:
        call("vgPlain_close", state().pipe)
    state().pipe = state().recording = 0
    view(address_of("vgPlain_clo_trace_children"), BOOL).value = 0
    return 0


def on_end() -> int:
    send_all()
    send_header(Frame.END.value, 0, 0)
    return 0


def do_nothing() -> int:
    return 0


def tool_object() -> bytes:
    """The whole tool, ready to link with valgrind's libraries."""
    callbacks = (
        install, on_option, on_start, on_translate, on_pause, on_full, on_system_call, on_thread,
        on_fork_in_parent, on_fork_in_child, on_end, do_nothing,
    )  # fmt: skip
    variables = [
        f"@{name} = global [{size} x i8] zeroinitializer, align 64"
        for name, size in VARIABLES.items()
    ]
    return compile_object(callbacks, "\n".join([ASSEMBLY, *variables]), EXPORTS)
