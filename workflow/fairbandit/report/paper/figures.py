"""The paper's figures, from our results."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fairbandit.report.dag import draw_graph, draw_schematic
from fairbandit.report.model.charts import AXIS, plot_curves
from fairbandit.report.paper.tables import NAMES, Item
from fairbandit.report.results import Results
from fairbandit.report.style import legend, new_figure


def paper_figure(item: Item, studies: Mapping[str, Results]) -> Figure:
    """Draw the figure that an `item` of `paper.yaml` describes."""
    if item["kind"] == "schematic":
        return draw_schematic()
    results = studies[item["study"]]
    if item["kind"] == "regret":
        return regret_figure(item, results)
    return draw_graph(results.graph, results.findings.space.roles, results.separator, results.label)


def regret_figure(item: Item, results: Results) -> Figure:
    """The cumulative regret of the item's policies, at its threshold."""
    figure = new_figure(6, 3.4)
    axes = figure.add_subplot(
        ylabel=AXIS["regret"], title=f"{results.title}, τ = {item['tau']}; bands are 95% intervals"
    )
    lines = plot_curves(axes, results, "regret", float(item["tau"]), item["policies"])
    legend(axes, lines, [NAMES[policy] for policy in item["policies"]], beside=True)
    return figure
