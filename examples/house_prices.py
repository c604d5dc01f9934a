"""Price generated houses by gradient descent, and compare with the exact answer."""

import numpy as np
from _show import panels, show

from fastml import LinearRegression, MeanNormalizer, diagnostics, plot
from fastml.pipeline import make_pipeline

rng = np.random.default_rng(0)
area = rng.uniform(60, 300, 200)
X = np.column_stack([area, np.round(area / 60 + rng.uniform(0, 2, 200))])  # square metres, bedrooms
price = X @ [1.5, 8] + 40 + rng.normal(0, 25, 200)  # in thousands

descent = make_pipeline(MeanNormalizer("std"), LinearRegression(solver="gd", max_iter=100))
sweep = diagnostics.learning_rate_sweep(descent, X, price)
print(sweep)
descent.set_params(**{sweep.parameter: sweep.best}, linearregression__max_iter=1000).fit(X, price)
exact = LinearRegression().fit(X, price)
print(
    f"150 m2, 3 bedrooms: {descent.predict([[150, 3]])[0]:.1f} by descent, {exact.predict([[150, 3]])[0]:.1f} exactly"
)
print(exact.summary())

figure, (left, right) = panels(2)
plot.cost_history(sweep, ax=left)
plot.cost_contours(LinearRegression(solver="gd", learning_rate=0.1), X[:, :1] / 100, price, ax=right)
show(figure)
