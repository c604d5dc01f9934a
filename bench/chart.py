"""The README's chart."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
ROOM = 6  # the axis runs this many times past the longest bar, for its remark


class Bar(NamedTuple):
    job: str
    ratio: float  # the fastest peer's time over fastml's
    remark: str


def draw(panels: dict[str, list[Bar]], path: Path) -> None:
    """Bars from 1 on a log scale, so that a loss points left."""
    every = [bar for bars in panels.values() for bar in bars]
    heights = [len(bars) for bars in panels.values()]
    figure = Figure((8, 1.3 + 0.25 * len(every)), dpi=160, layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, bars) in zip(grid.flat, panels.items(), strict=True):
        jobs, ratios, remarks = zip(*sorted(bars, key=lambda bar: bar.ratio), strict=True)
        colours = ["#2a6fb0" if ratio >= 1 else "#c0392b" for ratio in ratios]
        axes.barh(jobs, [ratio - 1 for ratio in ratios], height=0.7, left=1, color=colours)
        for job, ratio, remark in zip(jobs, ratios, remarks, strict=True):
            axes.annotate(remark, (max(ratio, 1), job), (4, 0), textcoords="offset points", va="center", size=9)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(title, loc="left", size=11, weight="bold")
        axes.set(xscale="log", ymargin=0.02)
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
    ratios = [bar.ratio for bar in every]
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.minorticks_off()
    axes.set_xlim(0.95 * min(1, *ratios), ROOM * max(1, *ratios))
    footnote = "; † marks a worse answer" if any("†" in bar.remark for bar in every) else ""
    axes.set_xlabel(f"The fastest peer's time over fastml's{footnote}")
    figure.savefig(path)
