"""A spam filter from raw text: normalise, stem, count, select words, and fit a linear SVM.

The messages are generated from stock phrases, so that the example needs no download.
"""

import re

import numpy as np
import snowballstemmer
from _show import panels, show
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest

from fastml import SVC
from fastml.feature_selection import mutual_information
from fastml.model_selection import cross_val_score
from fastml.pipeline import make_pipeline

PHRASES = [
    "are we meeting tomorrow|I attached the notes|thanks for dinner|the train is running late|can you review my draft",
    "you have WON $500|claim your free prizes|click http://example.com/win|guaranteed earnings|offers ending tonight",
    "please call me|see you at 7|let me know|this week only|it is free tonight|have a look|sorry for the wait",
]
STAND_INS = {r"https?://\S+": " link ", r"\$": " dollar ", r"\d+": " number "}
stemmer = snowballstemmer.stemmer("english")


def words(message: str) -> list[str]:
    for pattern, word in STAND_INS.items():
        message = re.sub(pattern, word, message)
    return stemmer.stemWords(re.findall("[a-z]+", message.lower()))


rng = np.random.default_rng(0)
is_spam = rng.random(400) < 0.3
kinds = [rng.choice([int(spam), 1 - spam, 2], 5, p=[0.5, 0.04, 0.46]) for spam in is_spam]
messages = [". ".join(rng.choice(PHRASES[kind].split("|")) for kind in some) for some in kinds]

selector, machine = SelectKBest(mutual_information, k=30), SVC(kernel="linear", C=0.1)
model = make_pipeline(CountVectorizer(analyzer=words, binary=True), selector, machine).fit(messages, is_spam)
print(f"accuracy {cross_val_score(model, messages, is_spam).mean():.3f}")
print("spam?", model.predict(["Claiming a prize of $90 is guaranteed", "The meeting notes are attached"]))

figure, (ax,) = panels(1)
weights = machine.coef_[0]
strongest = np.argsort(abs(weights))[-14:]
strongest = strongest[np.argsort(weights[strongest])]
ax.barh(model[:-1].get_feature_names_out()[strongest], weights[strongest])
ax.set_xlabel("weight towards spam")
show(figure)
