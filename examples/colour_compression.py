"""Compress a photograph to 16 colours by k-means."""

import numpy as np
from _show import panels, show
from sklearn.datasets import load_sample_image

from fastml import KMeans, plot

photo = load_sample_image("china.jpg")
pixels = photo.reshape(-1, 3).astype(np.float32)
model = KMeans(16, random_state=0).fit(pixels)

palette, packed = (
    model.cluster_centers_.round().astype(np.uint8),
    (model.labels_[::2] << 4 | model.labels_[1::2]).astype(np.uint8),
)
restored = palette[np.column_stack([packed >> 4, packed & 15]).ravel()].reshape(photo.shape)
print(f"{photo.nbytes / (palette.nbytes + packed.nbytes):.1f} times smaller")

figure, axes = panels(3)
for ax, image, title in zip(axes, [photo, restored], ["24 bits a pixel", "4 bits a pixel"], strict=False):
    ax.imshow(image)
    ax.set(title=title, xticks=[], yticks=[])
sample = pixels[::300, ::2]
plot.centroid_paths(KMeans(4, init=sample[:4] + np.arange(4)[:, None]), sample, ax=axes[2]).set(
    xlabel="red", ylabel="blue"
)
show(figure)
