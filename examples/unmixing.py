"""Recover three signals from three microphones that each hear a mixture."""

import numpy as np
from _show import panels, show

from fastml import FastICA

rng, time = np.random.default_rng(0), np.linspace(0, 40, 4000)
sources = np.column_stack([np.sin(5 * time), np.sign(np.sin(3 * time)), 2 * (time % 1) - 1])
heard = (sources + rng.normal(0, 0.05, sources.shape)) @ rng.uniform(0.3, 1, (3, 3))
found = FastICA(random_state=0).fit_transform(heard)
print(f"least correlation with a source {abs(np.corrcoef(sources.T, found.T)[:3, 3:]).max(axis=1).min():.3f}")

figure, axes = panels(3)
for ax, signals, title in zip(axes, [sources, heard, found], ["sources", "microphones", "recovered"], strict=True):
    ax.plot(time[:600], signals[:600] / signals.std(axis=0) + [0, 5, 10], linewidth=0.8)
    ax.set(title=title, yticks=[])
show(figure)
