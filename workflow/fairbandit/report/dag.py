"""Drawing a causal graph in layers, causes on the left."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, FancyArrowPatch, Patch
from matplotlib.path import Path

from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Roles
from fairbandit.causal.network import topological_order
from fairbandit.report.style import BLUE, GREY, PURPLE, VERMILION, short

Point = tuple[float, float]
_MOST_NODES = 36
_MOST_IDLE = 3  # User features without an edge. If there are more, none is drawn.
_SHADE, _INK = "#F6E7B2", "#333333"
_WIDTH, _HEIGHT = 1.15, 0.52  # Of a node, in inches.
_CLEAR = 0.03  # Between a node and its edges.
_ACROSS, _DOWN = 1.75, 0.85  # Between nodes.
_LEARNED, _FORCED = "found in the data", "direction set by the study, not learned"
_GUESSED, _TIED = "assumed, or directed by a rule", "related; direction unknown"
_LINES: dict[str, dict[str, Any]] = {
    _LEARNED: {"color": _INK, "linewidth": 0.9, "linestyle": "-"},
    _FORCED: {"color": PURPLE, "linewidth": 1.5, "linestyle": (0, (6, 1.2, 1, 1.2))},
    _GUESSED: {"color": _INK, "linewidth": 0.9, "linestyle": "--"},
    _TIED: {"color": GREY, "linewidth": 1.4, "linestyle": ":"},
}
_BENDS = sorted(np.arange(-11, 12) * 0.04, key=abs)


def draw_graph(
    graph: Graph, roles: Roles, separator: Collection[str], label: Callable[[str], str | None]
) -> Figure:
    """Arms framed in blue, the sensitive attribute in red, the separator shaded.

    An edge's line says what settled its direction. A true model's edges are all plain.
    """
    shown = _shown_nodes(graph, roles, separator)
    edges = {edge: why for edge, why in graph.edges.items() if shown.issuperset(edge)}
    place = _layout(Graph(tuple(n for n in graph.nodes if n in shown), edges), roles)
    styles = {name: _style(name, roles, separator) for name in place}
    texts = {
        name: "\n".join(short(text, 18) for text in (name, label(name)) if text) for name in place
    }
    lines = {edge: _line_of(edge, why, roles) for edge, why in edges.items()}
    figure, axes = _draw(place, texts, styles, lines)
    key = _key(set() if set(edges.values()) == {"model"} else set(lines.values()))
    columns = len(key) if len(key) < 5 else math.ceil(len(key) / 2)
    figure.legend(list(key.values()), list(key), loc="lower center", ncols=columns)
    if hidden := len(graph.nodes) - len(shown):
        axes.set_title(
            f"{hidden:,} more variables are not drawn; edges.csv has every edge.", y=1, pad=-12
        )
    return figure


def draw_schematic() -> Figure:
    """The paper's Figure 1."""
    place = {"X": (0.0, 0.0), "A": (1.5, 1.2), "I": (3.4, 1.2), "R": (4.9, 0.0)}
    texts = {
        "X": "X\nuser features",
        "A": "A\narm features",
        "I": "I\nintermediate",
        "R": "R\nreward",
    }
    styles = {
        name: {
            "facecolor": "white",
            "edgecolor": BLUE if name == "A" else _INK,
            "linewidth": 1 + 1.4 * (name == "A"),
        }
        for name in place
    }
    causes = [("X", "I"), ("X", "R"), ("A", "I"), ("A", "R"), ("I", "R")]
    edges = {("X", "A"): _GUESSED} | dict.fromkeys(causes, _LEARNED)
    figure, axes = _draw(place, texts, styles, edges)
    axes.text(0.55, 0.72, "π", fontsize=13, color=BLUE, ha="center")
    axes.text(2.45, -0.65, "π, the policy, is a soft intervention on A", ha="center")
    return figure


def _line_of(edge: tuple[str, str], why: str, roles: Roles) -> str:
    """How to draw an edge, given `why` it has its direction (`oriented_by` in edges.csv).

    Users come before arms, mediators and the reward by definition. But the order among the user
    features is the study's claim, which the data was not asked about.
    """
    among_users = set(edge) <= set(roles.users)
    if why == "study" or (why == "tiers" and among_users):
        return _FORCED
    if why == "rule" and among_users:
        return _TIED
    return _GUESSED if why in ("rule", "kept") else _LEARNED


def _key(lines: Collection[str]) -> dict[str, Artist]:
    frame: dict[str, Any] = {"facecolor": "white", "linewidth": 2}
    key: dict[str, Artist] = {
        "arm feature": Patch(edgecolor=BLUE, **frame),
        "sensitive attribute": Patch(edgecolor=VERMILION, linestyle=(0, (3, 1)), **frame),
        "separator W": Patch(facecolor=_SHADE, edgecolor=_INK),
    }
    return key | {name: Line2D([], [], **look) for name, look in _LINES.items() if name in lines}


def _style(name: str, roles: Roles, separator: Collection[str]) -> dict[str, Any]:
    fill = {"facecolor": _SHADE if name in separator else "white"}
    if name == roles.sensitive:
        return fill | {"edgecolor": VERMILION, "linewidth": 2.4, "linestyle": (0, (3, 1))}
    if name in roles.arms:
        return fill | {"edgecolor": BLUE, "linewidth": 2.4}
    return fill | {"edgecolor": _INK, "linewidth": 1.0}


def _draw(
    place: dict[str, Point],
    texts: dict[str, str],
    styles: dict[str, dict[str, Any]],
    edges: Mapping[tuple[str, str], str],
) -> tuple[Figure, Axes]:
    """One unit is one inch, so text fits its node at any size of graph."""
    bends = {edge: _clearest_bend(*edge, place) for edge in edges}
    points = np.vstack(
        [list(place.values()), *(_arc(place[s], place[t], bend) for (s, t), bend in bends.items())]
    )
    left, bottom = points.min(axis=0) - np.array([0.8, 0.85])
    right, top = points.max(axis=0) + np.array([0.8, 0.5])
    spare = max(0.0, 7.4 - (right - left)) / 2  # Room for the legend.
    figure = Figure(figsize=(right - left + 2 * spare, top - bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left - spare, right + spare), ylim=(bottom, top))
    axes.set_axis_off()
    for name, at in place.items():
        axes.add_artist(Ellipse(at, _WIDTH, _HEIGHT, zorder=2, **styles[name]))
    for name, text in texts.items():
        longest = max(map(len, text.splitlines() or [""]))
        axes.text(
            *place[name],
            text,
            ha="center",
            va="center",
            fontsize=min(9, 118 / max(1, longest)),
            zorder=3,
        )
    for (source, target), bend in bends.items():
        arrow = FancyArrowPatch(
            path=_between_nodes(place[source], place[target], bend),
            arrowstyle="-" if edges[source, target] == _TIED else "-|>",
            mutation_scale=11,
            **_LINES[edges[source, target]],
        )
        axes.add_artist(arrow)
    return figure, axes


def _shown_nodes(graph: Graph, roles: Roles, separator: Collection[str]) -> set[str]:
    """The named variables, then the reward's causes from the nearest on, while there is room."""
    parents, linked = graph.parents, {roles.sensitive}.union(*graph.edges)
    idle = [name for name in roles.users if name not in linked]
    idle *= len(idle) > _MOST_IDLE
    users = [name for name in roles.users if name not in idle]
    shown = list(dict.fromkeys([roles.reward, *users, *roles.arms, *separator]))
    for name in shown:
        room = max(0, _MOST_NODES - len(shown))
        shown += [cause for cause in parents[name] if cause not in shown][:room]
    return (
        set(graph.nodes) - set(idle) if len(graph.nodes) - len(idle) <= _MOST_NODES else set(shown)
    )


def _layout(graph: Graph, roles: Roles) -> dict[str, Point]:
    parents, order = graph.parents, topological_order(graph.parents)
    children = {name: [child for child in order if name in parents[child]] for name in order}
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = 1 + max((depth[cause] for cause in parents[name]), default=-1)
    depth[roles.reward] = 1 + max(level for name, level in depth.items() if name != roles.reward)
    for name in order:  # A root moves up to just before its first effect, for shorter edges.
        if children[name] and not parents[name]:
            depth[name] = min(depth[child] for child in children[name]) - 1
    layers = [
        [name for name in graph.nodes if depth[name] == level]
        for level in sorted(set(depth.values()))
    ]
    height = {name: -float(graph.nodes.index(name)) for name in order}

    def pull(name: str) -> float:
        return float(np.mean([height[other] for other in (name, *parents[name], *children[name])]))

    for sweep in range(5):  # Each node moves toward its neighbours, which undoes crossings.
        for layer in layers:
            if sweep:
                layer.sort(key=pull, reverse=True)
            height |= {name: (len(layer) - 1) / 2 - row for row, name in enumerate(layer)}
    spread = max(map(len, layers))
    return {
        name: (column * _ACROSS, height[name] * _DOWN * min(2.0, spread / len(layer)))
        for column, layer in enumerate(layers)
        for name in layer
    }


def _clearest_bend(source: str, target: str, place: dict[str, Point]) -> float:
    """The slightest bend that keeps an edge off the other nodes."""
    centres = [at for name, at in place.items() if name not in (source, target)]
    others = np.reshape(centres, (-1, 1, 2))

    def clearance(bend: float) -> float:
        offsets = (_arc(place[source], place[target], bend) - others) / (_WIDTH / 2, _HEIGHT / 2)
        return float(np.linalg.norm(offsets, axis=-1).min(initial=1.25))

    return float(max(_BENDS, key=clearance))


def _between_nodes(start: Point, end: Point, bend: float) -> Path:
    """The part of an edge's arc that is clear of its two nodes."""
    points, half = _arc(start, end, bend, 2000), np.array([_WIDTH, _HEIGHT]) / 2 + _CLEAR
    outside = [np.linalg.norm((points - at) / half, axis=1) > 1 for at in (start, end)]
    points = points[outside[0] & outside[1]]
    first, last = points[0], points[-1]
    control = 2 * points[len(points) // 2] - (first + last) / 2
    return Path([first, control, last], [Path.MOVETO, Path.CURVE3, Path.CURVE3])


def _arc(start: Point, end: Point, bend: float, count: int = 40) -> np.ndarray:
    """Points along a quadratic Bézier curve."""
    one, other, t = np.array(start), np.array(end), np.linspace(0, 1, count)[:, None]
    control = (one + other) / 2 + bend * np.array([other[1] - one[1], one[0] - other[0]])
    return np.asarray((1 - t) ** 2 * one + 2 * t * (1 - t) * control + t**2 * other)
