"""Correct typing mistakes."""

import ctypes
from pathlib import Path
from typing import Collection

LIBRARY = Path(__file__).with_name("distance.so")
compiled = ctypes.CDLL(str(LIBRARY)) if LIBRARY.exists() else None


def edit_distance(a: str, b: str) -> int:
    if compiled:
        return int(compiled.edit_distance(a.encode(), b.encode()))
    row = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        diagonal, row[0] = row[0], i
        for j, right in enumerate(b, 1):
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + (left != right))
    return row[-1]


def correct(word: str, vocabulary: Collection[str]) -> str:
    """Return the known word that is closest to word."""
    if word in vocabulary:
        return word
    return min(vocabulary, key=lambda known: edit_distance(word, known))
