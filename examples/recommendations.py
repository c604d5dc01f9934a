"""Learn tastes from generated ratings, and recommend films to a newcomer."""

import numpy as np
import pandas as pd
from _show import panels, show

from fastml import CollaborativeFilter
from fastml.model_selection import train_test_split

rng, genres = np.random.default_rng(0), np.array(["comedy", "horror", "western"])
user, film = np.argwhere(rng.random((500, 90)) < 0.3).T
liking = rng.normal(size=(500, 3))[user, film % 3] + rng.normal(0, 0.3, 90)[film]
stars = np.round(3 + liking + rng.normal(0, 0.4, len(user))).clip(1, 5)
pairs = pd.DataFrame({"user": user, "film": [f"{genres[number % 3]} {number // 3}" for number in film]})

X, X_test, y, y_test = train_test_split(pairs, stars, random_state=0)
model = CollaborativeFilter(n_factors=8, random_state=0).fit(X, y)
print(f"error {np.std(model.predict(X_test) - y_test):.2f} stars; the mean's is {np.std(y_test):.2f}")
model.add_user(500, ["western 1", "western 2", "horror 7"], [5, 5, 1])
print("for a newcomer:", *model.recommend(500, 3), sep="\n  ")
print("like comedy 0:", *model.similar_items("comedy 0", 3), sep="\n  ")

figure, (ax,) = panels(1)
for genre in genres:
    ax.scatter(*model.item_factors_[np.char.startswith(model.items_, genre), :2].T, label=genre)
ax.set(xlabel="first factor", ylabel="second factor")
ax.legend()
show(figure)
