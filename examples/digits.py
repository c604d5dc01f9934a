"""Recognise handwritten digits with a small network, and look at what it learned and where it errs."""

from _show import panels, show
from sklearn.datasets import load_digits

from fastml import MLPClassifier, diagnostics, plot
from fastml.model_selection import train_test_split

images, digits = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(images / 16, digits, random_state=0)
network = MLPClassifier((25,), alpha=0.3, learning_rate_init=0.01, max_iter=1000, random_state=0).fit(X, y)
errors = diagnostics.error_analysis(network, X_test, y_test, n=9)
print(f"accuracy {1 - errors.error:.3f}", errors, sep="\n")

figure, (left, middle, right) = panels(3)
plot.cost_history(network, ax=left)
plot.image_grid(network, ax=middle).set_title("hidden units")
plot.image_grid(X_test[[one.row for one in errors.worst]], ax=right).set_title("worst mistakes")
show(figure)
