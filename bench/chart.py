"""The README's chart."""

from pathlib import Path

from matplotlib.figure import Figure


def draw(ratios: list[tuple[str, str, float]], path: Path) -> None:
    """A bar for each (job, fastest peer, its time over fastml's)."""
    jobs, peers, values = zip(*reversed(ratios), strict=True)
    figure = Figure((9, 1.1 + 0.3 * len(jobs)), dpi=110, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(jobs, values, color=["#2a6fb0" if value >= 1 else "#c0392b" for value in values])
    axes.bar_label(bars, [f"{value:.1f}x  {peer}" for value, peer in zip(values, peers, strict=True)], padding=4)
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set(xlabel="The fastest peer's time over fastml's (1 is level)", xlim=(0, 1.3 * max(values)), ymargin=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
