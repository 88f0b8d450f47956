"""Moves queued entries into the index."""

from collections.abc import Iterator

from ....conf import get_settings
from ....db.transactions import writes
from .lexemes import Lexicon, as_tsvector
from .schema import ENTRIES, QUEUE, VECTORS, WORDS, WORDS_INDEX, execute, exists
from .vectors import as_halfvec

#: Writers of these entries wait until the batch is committed.
BATCH, BULK_BATCH = 100, 1_000
#: GIN gathers new rows in a list that every search reads, and merges a long one more cheaply.
_SETTINGS = "SET LOCAL gin_pending_list_limit = '256kB'"
_BULK_SETTINGS = "SET LOCAL gin_pending_list_limit = '32MB'; SET LOCAL work_mem = '64MB'"


@writes
def index_batch(scope_key: str | None = None, *, bulk: bool = False) -> int:
    """Index some queued entries, and return how many. It waits for no row's lock."""
    # The entry's lock keeps a writer's trigger from running before these rows are there to delete.
    rows = execute(
        f"""
        SELECT id, scope, expires_at, key, text, embedded_with, vector
        FROM {QUEUE} AS queued JOIN {ENTRIES} AS entry ON id = entry_id
        WHERE %(scope)s::text IS NULL OR scope = %(scope)s ORDER BY entry_id LIMIT %(count)s
        FOR UPDATE OF queued SKIP LOCKED FOR SHARE OF entry SKIP LOCKED
        """,
        {"scope": scope_key, "count": BULK_BATCH if bulk else BATCH},
    )
    if not rows:
        return 0
    # Also with no embedder, which may come back and must not find vectors that are out of date.
    has_vectors = bool(get_settings().EMBEDDER) or exists(VECTORS)
    words: list[tuple[object, ...]] = []
    vectors: list[tuple[object, ...]] = []
    for id, scope, expires_at, key, text, model, vector in rows:
        length, counts = Lexicon(scope).count(key, text)
        words.append((id, expires_at, length, scope, as_tsvector(counts)))
        if has_vectors and vector and (literal := as_halfvec(vector)):
            vectors.append((id, expires_at, len(vector) // 4, scope, model, literal))
    execute(_BULK_SETTINGS if bulk else _SETTINGS)
    for table in (QUEUE, WORDS, VECTORS) if has_vectors else (QUEUE, WORDS):
        execute(f"DELETE FROM {table} WHERE entry_id = ANY(%s)", [[row[0] for row in rows]])
    _insert(WORDS, "(%s, %s, %s, %s, %s::tsvector)", words)
    _insert(VECTORS, "(%s, %s, %s, %s, %s, %s::halfvec)", vectors)
    return len(rows)


def _insert(table: str, row: str, rows: list[tuple[object, ...]]) -> None:
    if rows:
        values = [value for each in rows for value in each]
        execute(f"INSERT INTO {table} VALUES {', '.join([row] * len(rows))}", values)


def index_all(scope_key: str | None = None) -> Iterator[int]:
    """Empty the queue. Yields how many are done after each batch."""
    done = 0
    while count := index_batch(scope_key, bulk=True):
        yield (done := done + count)
    if done:  # Only the index's owner may do this. For another role, autovacuum does it later.
        execute(f"""
            SELECT gin_clean_pending_list(oid) FROM pg_class
            WHERE oid = '{WORDS_INDEX}'::regclass AND pg_has_role(relowner, 'USAGE')
        """)


def queued_ids(scope_key: str, limit: int) -> list[int]:
    sql = f"SELECT entry_id FROM {QUEUE} WHERE scope = %s ORDER BY entry_id DESC LIMIT %s"
    return [id for (id,) in execute(sql, [scope_key, limit])]
