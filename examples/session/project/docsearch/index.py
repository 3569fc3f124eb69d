"""An inverted index, ranked by how often and how rare a word is."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from typing import Iterable

from .spelling import correct


def stem(word: str) -> str:
    for suffix in ("ing", "ed", "s"):
        if word.endswith(suffix) and len(word) > len(suffix) + 3:
            return word[: -len(suffix)]
    return word


def tokenize(text: str) -> list[str]:
    return [stem(word) for word in re.findall("[a-z]+", text.lower())]


class Index:
    def __init__(self, documents: Iterable[tuple[str, str]]) -> None:
        self.postings: dict[str, dict[str, int]] = defaultdict(dict)
        self.size = 0
        for name, text in documents:
            self.add(name, text)

    def add(self, name: str, text: str) -> None:
        self.size += 1
        for word, count in Counter(tokenize(text)).items():
            self.postings[word][name] = count

    def search(self, query: str) -> list[str]:
        """Return the names of the matching documents, best first."""
        scores: dict[str, float] = defaultdict(float)
        for word in tokenize(query):
            matches = self.postings[correct(word, self.postings)]
            rarity = math.log(1 + self.size / len(matches))
            for name, count in matches.items():
                scores[name] += rarity * count / (count + 1)
        return sorted(scores, key=scores.__getitem__, reverse=True)
