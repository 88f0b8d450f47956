"""Exact cosine search over one scope's vectors. The only module that needs NumPy."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FLOAT = np.dtype("<f4")


class Similarities(NamedTuple):
    by_id: dict[int, float]
    #: Over the whole scope.
    lowest: float


class VectorIndex:
    def __init__(self) -> None:
        self._matrix = np.empty((0, 0), FLOAT)
        self._ids: list[int] = []
        self._row_of: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, id: int, vector: bytes) -> None:
        values, row = np.frombuffer(vector, FLOAT), len(self._ids)
        if row == len(self._matrix):
            # Rows that are never written take no memory.
            larger = np.empty((max(16, row * 2), len(values)), FLOAT)
            if row:
                larger[:row] = self._matrix
            self._matrix = larger
        self._matrix[row] = values
        self._ids.append(id)
        self._row_of[id] = row

    def discard(self, id: int) -> None:
        if (row := self._row_of.pop(id, None)) is None:
            return
        if (last := self._ids.pop()) != id:
            self._matrix[row] = self._matrix[len(self._ids)]
            self._ids[row], self._row_of[last] = last, row

    def best(self, query: bytes, count: int, also: Iterable[int]) -> Similarities:
        """Return the cosines of the `count` nearest entries, and of those in `also`."""
        # Not `@`: BLAS would start threads that spin, and stall when the cores are busy.
        cosines = np.einsum("ij,j->i", self._matrix[: len(self)], np.frombuffer(query, FLOAT))
        count = min(count, len(self))
        rows = np.argpartition(cosines, -count)[-count:].tolist()
        rows += [self._row_of[id] for id in also if id in self._row_of]
        by_id = {self._ids[row]: float(cosines[row]) for row in rows}
        return Similarities(by_id, float(cosines.min()))
