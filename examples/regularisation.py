"""Logistic regression on polynomial features, with too little, enough and too much regularisation."""

from _show import panels, show
from sklearn.datasets import make_circles

from fastml import LogisticRegression, plot
from fastml.model_selection import cross_val_score
from fastml.pipeline import make_pipeline
from fastml.preprocessing import PolynomialFeatures

X, y = make_circles(120, noise=0.2, factor=0.5, random_state=1)
figure, axes = panels(3)
for strength, ax in zip([1e-6, 0.3, 300], axes, strict=True):  # the course's lambda
    model = make_pipeline(PolynomialFeatures(6, include_bias=False), LogisticRegression(C=1 / strength)).fit(X, y)
    print(
        f"lambda {strength:g}: {model.score(X, y):.2f} in training, {cross_val_score(model, X, y).mean():.2f} held out"
    )
    plot.decision_boundary(model, X, y, ax=ax).set_title(f"lambda = {strength:g}")
show(figure)
