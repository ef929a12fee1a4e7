"""How every figure looks, and how it is saved."""

import io
import logging
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.model import Space
from fairbandit.io.atomic import replacing
from fairbandit.report.text import one_line

log = logging.getLogger("fairbandit")

# Paul Tol's "muted" colours and Okabe and Ito's, both made for colour-blind readers. A policy also
# has a marker of its own, so colour never has to tell two apart by itself.
INDIGO, CYAN, TEAL, GREEN, OLIVE = "#332288", "#56B4E9", "#44AA99", "#117733", "#999933"
ORANGE, ROSE, WINE, PURPLE, GREY = "#E69F00", "#CC6677", "#882255", "#AA4499", "#888888"
BLUE, VERMILION, BLACK = "#0072B2", "#D55E00", "#000000"
GROUP_COLOURS = (BLUE, ORANGE, TEAL, WINE, CYAN, OLIVE, PURPLE, BLACK)
MARKERS = "osD^vPX<>ph*"
_POLICIES = {
    "uniform": (GREY, "."),
    "ucb": (ORANGE, "s"),
    "ucb-context": (OLIVE, "v"),
    "c-ucb": (CYAN, "D"),
    "d-ucb": (INDIGO, "o"),
    "f-ucb": (BLACK, "x"),
    "f-ucb-tight": (VERMILION, "^"),
    "linucb": (TEAL, "<"),
    "fair-linucb": (PURPLE, ">"),
    "c-ts": (ROSE, "d"),
    "d-ts": (GREEN, "p"),
    "f-ucb-plus": (OLIVE, "P"),
    "f-ts": (BLUE, "X"),
    "f-ucb-mixed": (WINE, "h"),
    "f-ts-joint": (TEAL, "*"),
    "f-ucb-careful": (ORANGE, "+"),
    "f-ts-bayes": (VERMILION, "H"),
    "f-ts-mixed-bayes": (PURPLE, "8"),
}
_DASHES = {"-warm": ":", "-robust": "--", "-calibrated": "--", "-paper": "-."}
_FONT = "DejaVu Sans"
_RC: dict[Any, Any] = {
    "text.parse_math": False,  # A label such as $1,000 is not a formula.
    "text.hinting": "none",  # It is slow, and text would be narrower in one format than another.
    "font.sans-serif": [_FONT],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # Left to itself, matplotlib measures every tick to place a title.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "figure.dpi": 150,
    "svg.fonttype": "none",  # The browser draws the text, with any script's fonts.
    "svg.hashsalt": "fairbandit",
    "pdf.fonttype": 42,
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 2}},
}


def look(policy: str) -> dict[str, Any]:
    """A policy's colour, marker and dashes, from its name alone, so the same everywhere."""
    base, dashes = policy, "-"
    for suffix, pattern in _DASHES.items():
        if base.endswith(suffix):
            base, dashes = base.removesuffix(suffix), pattern
    if base in _POLICIES:
        return {"color": _POLICIES[base][0], "marker": _POLICIES[base][1], "linestyle": dashes}
    number = zlib.crc32(policy.encode())
    colour, marker = GROUP_COLOURS[number % len(GROUP_COLOURS)], MARKERS[number // 8 % len(MARKERS)]
    return {
        "color": colour,
        "marker": marker,
        "linestyle": (0, (5, 1, 1, 1, 1, 1)),
        "markerfacecolor": "white",
    }


def short(text: str, most: int = 48) -> str:
    """`text` on one line, cut to `most` characters."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


@contextmanager
def drawing(texts: Iterable[str] = ()) -> Iterator[None]:
    """The house style, with fonts that cover `texts` where the machine has them."""
    fallbacks = _fallback_fonts(set(one_line("".join(texts))))
    with (
        matplotlib.rc_context(_RC | {"font.family": ["sans-serif", *fallbacks]}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `_fallback_fonts` says it once.
        yield


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that size in inches, which lays itself out."""
    return Figure(figsize=(width, height), layout="constrained")


def sentence_figure(text: str) -> Figure:
    """What a figure's file holds where there is nothing to draw: the sentence that says why."""
    lines = textwrap.wrap(one_line(text), 95)
    figure = Figure(figsize=(7, 0.4 + 0.17 * len(lines)))
    figure.text(0.5, 0.5, "\n".join(lines), ha="center", va="center")
    return figure


def save(figure: Figure, paths: Iterable[Path]) -> None:
    """Write the figure to each path, as SVG, PDF or PNG by its suffix."""
    FigureCanvasAgg(figure)  # So that the layout and the PNG measure each text once between them.
    if engine := figure.get_layout_engine():
        # With an engine, even one that does nothing, each file would be drawn twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    for path in paths:
        kind = path.suffix[1:]
        with replacing(path) as scratch:
            figure.savefig(scratch, format=kind, **_OPTIONS[kind])


def warm_up(*kinds: str) -> None:
    """Load what matplotlib leaves until its first figure of each kind."""
    with drawing():
        figure = new_figure(1, 1)
        figure.add_subplot()
        for kind in kinds:
            figure.savefig(io.BytesIO(), format=kind, **_OPTIONS[kind])


def _fallback_fonts(characters: set[str]) -> list[str]:
    families: list[str] = []
    missing = _not_in(font_manager.findfont(_FONT), characters)
    for font in sorted(
        font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)
    ):
        if (
            missing
            and "Last Resort" not in font.name
            and (left := _not_in(font.fname, missing)) != missing
        ):
            families.append(font.name)
            missing = left
    if missing:
        log.warning(
            f"No installed font has {''.join(sorted(missing))[:12]!r}, so PNG figures show boxes "
            "for them. The SVG figures and the report keep the text."
        )
    return families


def _not_in(file: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}


def group_look(number: int) -> dict[str, Any]:
    """The colour and marker of the group with this position."""
    return {
        "color": GROUP_COLOURS[number % len(GROUP_COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": "none",
    }


def legend(
    axes: Axes,
    handles: Sequence[Any],
    labels: Sequence[str],
    *,
    beside: bool,
    title: str | None = None,
) -> None:
    """Put a legend `beside` the axes, or else below them."""
    names = [short(label, 32) for label in labels]
    if beside:
        axes.legend(
            handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), title=title, handlelength=3
        )
    else:
        axes.legend(
            handles,
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
            ncols=2,
            columnspacing=0.8,
            handlelength=2.6,
        )


def largest(sizes: Floats, most: int) -> Ints:
    """The positions of the `most` largest `sizes`, in their own order."""
    return np.sort(np.argsort(-np.round(sizes, 12), kind="stable")[:most])


def tick_labels(space: Space, names: Sequence[str], codes: Ints) -> list[str]:
    """A short label for each row of `codes`, which are levels of the variables `names`."""
    return [
        short(" · ".join(short(label, 20) for label in space.labels(names, row).values()))
        for row in codes
    ]
