"""A drawn graph says what settled the direction of each edge."""

import pytest
from matplotlib.colors import to_rgba

from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Roles
from fairbandit.report.dag import draw_graph

ROLES = Roles(("age", "sex"), "sex", ("arm",), (), "r")


@pytest.mark.parametrize(
    ("edge", "reason", "meaning"),
    [
        (("age", "sex"), "tiers", "direction set by the study, not learned"),
        (("sex", "r"), "study", "direction set by the study, not learned"),
        (("age", "sex"), "data", "found in the data"),
        (("sex", "r"), "tiers", "found in the data"),
        (("sex", "r"), "kept", "assumed, or directed by a rule"),
    ],
)
def test_an_edge_is_drawn_like_the_line_of_the_legend_that_explains_it(edge, reason, meaning):
    graph = Graph((*ROLES.features, "r"), {edge: reason, ("arm", "r"): "test"})
    figure = draw_graph(graph, ROLES, (), lambda name: None)
    (legend,) = figure.legends
    key = dict(zip((text.get_text() for text in legend.texts), legend.legend_handles, strict=True))
    arrow, learned = (p for p in figure.axes[0].patches if hasattr(p, "get_arrowstyle"))
    assert arrow.get_edgecolor() == to_rgba(key[meaning].get_color())
    assert (arrow.get_linestyle() == learned.get_linestyle()) == (meaning == "found in the data")
