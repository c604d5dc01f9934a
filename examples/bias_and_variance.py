"""Diagnose a line and a high-degree polynomial on the same few noisy points."""

import numpy as np
from _show import panels, show

from fastml import MeanNormalizer, Ridge, diagnostics, plot
from fastml.pipeline import make_pipeline
from fastml.preprocessing import PolynomialFeatures

rng = np.random.default_rng(3)
x = rng.uniform(-1, 1, (220, 1))
y = np.cos(3 * x[:, 0]) + x[:, 0] + rng.normal(0, 0.2, 220)

figure, axes = panels(3)
for degree, ax in zip([1, 14], axes, strict=False):
    model = make_pipeline(PolynomialFeatures(degree, include_bias=False), MeanNormalizer("std"), Ridge(alpha=1e-3))
    found = diagnostics.diagnose(model, x[:20], y[:20], validation=(x[20:], y[20:]), train_sizes=range(10, 21, 2))
    print(f"degree {degree}", found, sep="\n")
    plot.learning_curve(found, ax=ax).set_title(f"degree {degree}: {found.verdict}")
plot.validation_curve(found, ax=axes[2]).set_title("degree 14")
show(figure)
