"""Flag failing servers. Only a full covariance sees a latency that is odd for its load."""

import numpy as np
import pandas as pd
from _show import panels, show

from fastml import GaussianAnomalyDetector, plot

rng = np.random.default_rng(0)
failing = np.arange(900) >= 888
load = rng.normal(50, 10, 900)
latency = 0.4 * load + rng.normal(0, 1, 900) + failing * rng.choice([-1, 1], 900) * rng.uniform(5, 9, 900)
servers = pd.DataFrame({"load (%)": load, "latency (ms)": latency})

figure, axes = panels(2)
for kind, ax in zip(["diag", "full"], axes, strict=True):
    model = GaussianAnomalyDetector(kind).fit(servers[:600]).select_threshold(servers[600:], failing[600:])
    print(f"{kind}: F1 {model.f1_:.2f} at epsilon {np.exp(model.offset_):.2g}")
    plot.density_contours(model, servers[600:], ax=ax).set_title(f'covariance_type="{kind}"')
show(figure)
