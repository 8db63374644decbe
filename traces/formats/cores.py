"""The format of coherence courses: `core r|w hex-address`, in the order that the accesses ran."""

from simulator.compiler import inlined
from simulator.plugins import Traits
from traces.file import TraceFile
from traces.parsing.columns import Columns, put
from traces.parsing.fields import ends_line, gap, hex_field, id_field, read_or_write, skip_blanks
from traces.parsing.text import HEX, MALFORMED, Lines, TextFormat, doubt_hex, line_by_line
from traces.parsing.threads import MOST_THREADS


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    core, at = id_field(text, skip_blanks(text, at))
    kind, at = read_or_write(text, gap(text, at))
    address, at = hex_field(text, gap(text, at))
    if not ends_line(text, at) or not 0 <= core < MOST_THREADS:
        return MALFORMED
    out.thread[row] = core
    return put(out, row, kind, address, 1)


class Cores(TextFormat):
    """Accesses of several cores in one file, as in coherence courses."""

    pattern = rf"\d{{1,4}}\s+[rw]\s+{HEX}"
    expected = f"a core below {MOST_THREADS}, r or w, and a hex address, such as '2 w 168ffd70'"
    parse = line_by_line(_parse_line)
    traits = Traits()
    thread_column, renumber_threads = True, False

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        rows = cls.head_rows(file)
        cores = [int(row[0]) for row in rows]
        used = len(set(cores))
        if max(cores) > 2 * used + 1 or (used > 8 and cores == sorted(cores)):
            return "its first column may be a time or a count"
        return doubt_hex(row[2] for row in rows)
