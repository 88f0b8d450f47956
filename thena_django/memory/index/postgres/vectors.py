"""Nearest vectors by pgvector: exactly in a small scope, and through the HNSW index in a large one.

All scopes share that index, and the scope is a filter on what it yields. A small scope's rows could
lie behind any number of its neighbours', which is why it never goes there.
"""

import math
import struct
from collections.abc import Iterable
from operator import mul

from ...embed import Embedded
from .schema import MAX_DIMENSIONS, VECTORS, execute
from .selection import LIVE, Selection, estimate_size

SAMPLE = 200
_OWN = "scope = %(scope)s AND model = %(model)s"
#: Vectors have length 1, so their inner product is the cosine. `<#>` gives its negative.
_COSINE = "-(vector <#> %(vector)s::halfvec)"


def as_halfvec(vector: bytes) -> str | None:
    """Return a stored vector as pgvector reads it, or None if it would be refused."""
    if len(vector) % 4 or not 0 < (size := len(vector) // 4) <= MAX_DIMENSIONS:
        return None
    values = struct.unpack(f"<{size}f", vector)
    return f"[{','.join(['%.5g'] * size) % values}]" if math.hypot(*values) < 2 else None


def cosine_of(one: bytes | memoryview, other: bytes) -> float:
    """Compare stored vectors without NumPy, whose import would slow a first search."""
    layout = f"<{len(other) // 4}f"
    return float(sum(map(mul, struct.unpack(layout, one), struct.unpack(layout, other))))


class VectorSearch:
    """One query."""

    def __init__(self, rows: Selection, query: Embedded) -> None:
        self._dimensions = len(query.vector) // 4
        self._values = {**rows, "model": query.embedded_with, "vector": as_halfvec(query.vector)}

    def best(self, count: int, exact_limit: int) -> tuple[dict[int, float], float | None]:
        """Return the nearest entries' cosines, and the lowest cosine if there is any."""
        [(sampled, highest, lowest)] = execute(
            f"""
            SELECT count(*), max(hash), min({_COSINE}) FROM (
                SELECT hashint8(entry_id) AS hash, vector FROM {VECTORS}
                WHERE {_OWN} ORDER BY 1 LIMIT {SAMPLE}
            ) AS sample
            """,
            self._values,
        )
        if lowest is None:
            return {}, None
        is_large = estimate_size(sampled, SAMPLE, highest) > exact_limit
        # The index gives up when it has passed many rows of other scopes, and then has too few.
        if is_large and len(nearest := self._approximately(count)) == count:
            return nearest, lowest
        return self._exactly(count)

    def cosines_of(self, ids: Iterable[int]) -> dict[int, float]:
        sql = f"""
            SELECT entry_id, {_COSINE} FROM {VECTORS}
            WHERE entry_id = ANY(%(ids)s::bigint[]) AND model = %(model)s AND {LIVE}
        """
        return dict(execute(sql, self._values | {"ids": list(ids)}))

    def has_other_vectors(self) -> bool:
        sql = f"SELECT min(model), max(model) FROM {VECTORS} WHERE scope = %(scope)s"
        return bool(set(execute(sql, self._values)[0]) - {None, self._values["model"]})

    def _approximately(self, count: int) -> dict[int, float]:
        execute("SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.ef_search = 200")
        size = self._dimensions
        sql = f"""
            SELECT entry_id, {_COSINE} FROM {VECTORS}
            WHERE dimensions = {size} AND {_OWN} AND {LIVE}
            ORDER BY vector::halfvec({size}) <#> %(vector)s::halfvec({size}) LIMIT {count:d}
        """
        return dict(execute(sql, self._values))

    def _exactly(self, count: int) -> tuple[dict[int, float], float | None]:
        sql = f"""
            WITH scored AS MATERIALIZED (
                SELECT entry_id, {_COSINE} AS cosine FROM {VECTORS} WHERE {_OWN} AND {LIVE}
            )
            SELECT entry_id, cosine, (SELECT min(cosine) FROM scored) FROM scored
            ORDER BY cosine DESC, entry_id DESC LIMIT {count:d}
        """
        rows = execute(sql, self._values)
        return {id: cosine for id, cosine, _ in rows}, rows[0][2] if rows else None
