"""What all figures share. Nothing here changes matplotlib's global settings."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

# Paul Tol's "vibrant" and "muted" colours, which stay distinct for colour-blind readers.
COLOURS = ["#0077bb", "#ee7733", "#009988", "#cc3311", "#33bbee", "#ee3377", "#332288"]
COLOURS += ["#999933", "#aa4499", "#ddcc77", "#117733", "#882255", "#88ccee", "#777777"]
MARKERS = "osD^vP*X"
INK, GRID = "#333b47", "#e3e7ed"
SIZE = (6.4, 3.4)  # inches
LONGEST_LABEL = 48


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as image:
            self.savefig(image, format="png")
            return image.getvalue()


def start(ax: Axes | None, x: str = "", y: str = "", size: tuple[float, float] = SIZE) -> Axes:
    """Labelled axes in the house style."""
    ax = ax or Plot(size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#aab2bd")
    ax.tick_params(colors=INK, labelsize=9, length=0, pad=5)
    ax.grid(axis="y", color=GRID)
    ax.set_axisbelow(True)
    ax.set_xlabel(text(x), color=INK)
    ax.set_ylabel(text(y), color=INK)
    ax.yaxis.set_major_formatter(FuncFormatter(number))
    return ax


def finish(ax: Axes, legend: Sequence[tuple[Any, Any]] = (), title: str = "") -> Figure:
    """Add a legend of marks and their names, if there are several, and give the figure."""
    if len(legend) > 1:
        marks, names = zip(*legend, strict=True)
        ax.legend(
            marks, list(map(text, names)), title=text(title) or None, alignment="left",
            loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + (len(legend) - 1) // 14,
            frameon=False, fontsize=9, title_fontsize=9, labelcolor=INK, handlelength=1.2,
        )  # fmt: skip
    figure = ax.get_figure(root=True)
    assert figure
    return figure


def name_ticks(ax: Axes, places: Sequence[float], names: Sequence[Any]) -> None:
    """Along the x axis: slanted if they would collide, and thinned if they still would."""
    step = 1 + (len(names) - 1) // 32
    labels = list(map(text, names[::step]))
    crowded = max(map(len, labels), default=0) * len(labels) > 56
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places[::step], labels, **(slant if crowded else {}))


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def text(value: Any) -> str:
    """Printable, not too long, and not taken for mathematics."""
    plain = "".join(each if each.isprintable() else "?" for each in str(value))
    if len(plain) > LONGEST_LABEL:
        plain = f"{plain[: LONGEST_LABEL // 2]}…{plain[1 - LONGEST_LABEL // 2 :]}"
    return plain.replace("$", r"\$")


def number(value: float, _position: float = 0) -> str:
    """With an SI prefix where plain digits would be long: 0.25, 1500, 20k, 1.5µ."""
    prefixes = {1e12: "T", 1e9: "G", 1e6: "M", 1e3: "k", 1e-6: "µ", 1e-9: "n", 1e-12: "p"}
    if 1e-3 <= abs(value) < 1e4 or not 1e-12 <= abs(value) < 1e15:
        return f"{value:.6g}"
    unit = next(unit for unit in prefixes if abs(value) >= unit * (1 - 1e-9))
    return f"{value / unit:.6g}{prefixes[unit]}"
