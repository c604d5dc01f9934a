"""Keep 90% of the variance of some images in a third of the numbers, by PCA."""

from _show import panels, show
from sklearn.datasets import load_digits

from fastml import PCA, plot

images = load_digits().data
model = PCA(0.9).fit(images)
restored = model.inverse_transform(model.transform(images))
print(f"{model.n_components_} of 64 numbers keep {model.explained_variance_ratio_.sum():.1%} of the variance")

figure, axes = panels(3)
for ax, source, title in zip(axes, [images, model, restored], ["images", "components", "restored"], strict=True):
    plot.image_grid(source, n=20, ax=ax).set_title(title)
show(figure)
