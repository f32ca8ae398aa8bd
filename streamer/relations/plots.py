"""The experiment's figures."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from streamer.relations.experiment import MEASURES, Panel
from streamer.relations.options import Strategy

_STYLES = {
    Strategy.HIGH: ("#0072B2", "P"),
    Strategy.NOISE_01: ("#56B4E9", "X"),
    Strategy.NOISE_05: ("#009E73", "*"),
    Strategy.NOISE_10: ("#E69F00", "D"),
    Strategy.LOW: ("#D55E00", "s"),
    Strategy.RANDOM: ("#000000", "o"),
}


def draw(panels: Sequence[Panel], tests: int, folder: Path) -> None:
    """Writes a figure for each measure, with a row of `tests` panels for each seed set."""
    for measure in MEASURES:
        shown = [panel for panel in panels if panel.measure == measure]
        rows = len(shown) // tests
        figure = Figure(figsize=(max(5.5 * tests, 7), 3.8 * rows + 0.5), layout="constrained")
        for axes, panel in zip(
            figure.subplots(rows, tests, squeeze=False).flat, shown, strict=True
        ):
            for curve in panel.curves:
                colour, marker = _STYLES[curve.strategy]
                label = curve.strategy.replace("+", " + noise, σ² = ")
                axes.plot(panel.sizes, curve.mean, color=colour, marker=marker, ms=5, label=label)
                axes.fill_between(
                    panel.sizes, curve.low, curve.high, color=colour, alpha=0.15, lw=0
                )
            axes.axhline(panel.curves[0].mean[0], color="grey", ls=":", label="seed set alone")
            axes.set_title(f"Train on {panel.train}, test on {panel.test}", parse_math=False)
            axes.set(xlabel="weak instances added", ylabel=measure.upper())
            axes.grid(alpha=0.2)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.savefig(folder / f"relations-{measure}.png", dpi=100)
