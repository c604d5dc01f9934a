"""Each example ends by showing its picture, or by saving it to the file named on the command line."""

import sys

from matplotlib import pyplot
from matplotlib.figure import Figure


def panels(count: int) -> tuple[Figure, list[pyplot.Axes]]:
    figure, axes = pyplot.subplots(1, count, figsize=(4.2 * count, 3.6), layout="constrained", squeeze=False)
    return figure, list(axes[0])


def show(figure: Figure) -> None:
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=80)
    else:
        pyplot.show()
