"""The back end's tables. No migration holds them, so only a site that chooses it needs pgvector.

A trigger puts each written entry of a dataset in the queue, in the writer's transaction. So at any
moment an entry is indexed or queued, however it was written. There are no foreign keys, which would
make Django's `flush` fail: the trigger deletes too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection

from ....db.transactions import in_transaction, take_advisory_lock, writes
from ...scope import MemoryScope

ENTRIES = "thena_django_memoryentry"
QUEUE = "thena_django_search_queue"
WORDS = "thena_django_search_words"
VECTORS = "thena_django_search_vectors"
WORDS_INDEX = f"{WORDS}_gin"
_TRIGGER = "thena_django_search_follow"
_SET_UP_LOCK = 0x7468656E61_5345
#: The first with iterative scans.
MIN_PGVECTOR = (0, 8)
#: pgvector's limits for a `halfvec`, and for an HNSW index of them.
MAX_DIMENSIONS, MAX_INDEXED_DIMENSIONS = 16_000, 4_000

# Rows stay whole and uncompressed in their page, since a search reads thousands of them.
# Ordered by the hash of their ids, a scope's first rows are a random sample of it.
_WORD_TABLES = f"""
    CREATE TABLE {QUEUE} (entry_id bigint PRIMARY KEY, scope text COLLATE "C" NOT NULL);
    CREATE INDEX ON {QUEUE} (scope, entry_id);
    CREATE TABLE {WORDS} (
        entry_id bigint PRIMARY KEY, expires_at timestamptz, length integer NOT NULL,
        scope text COLLATE "C" NOT NULL, words tsvector NOT NULL
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE {WORDS} ALTER words SET STORAGE MAIN, ALTER words SET STATISTICS 0;
    CREATE INDEX ON {WORDS} (scope, hashint8(entry_id));
    CREATE INDEX {WORDS_INDEX} ON {WORDS} USING gin (words);
"""
_VECTOR_TABLE = f"""
    CREATE TABLE {VECTORS} (
        entry_id bigint PRIMARY KEY, expires_at timestamptz, dimensions integer NOT NULL,
        scope text COLLATE "C" NOT NULL, model text COLLATE "C" NOT NULL, vector halfvec NOT NULL
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE {VECTORS} ALTER vector SET STORAGE MAIN;
    CREATE INDEX ON {VECTORS} (scope, model, hashint8(entry_id));
"""


def key_of(scope: MemoryScope) -> str:
    """Return what the `scope` columns hold. A dataset's name has no slash."""
    return f"{scope.dataset}/{scope.tenant}"


def execute(sql: str, values: Mapping[str, Any] | Sequence[Any] | None = None) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []


def exists(table: str) -> bool:
    return bool(execute("SELECT to_regclass(%s) IS NOT NULL", [table])[0][0])


def is_set_up(*, with_vectors: bool) -> bool:
    return exists(VECTORS if with_vectors else WORDS)


@writes
def set_up(*, with_vectors: bool, anew: bool = False) -> None:
    """Make what is missing, and queue the entries that there are."""
    take_advisory_lock(_SET_UP_LOCK, wait=True)
    if anew:
        drop()
    if is_set_up(with_vectors=with_vectors):
        return
    if with_vectors:
        _create_extension()
        execute(_VECTOR_TABLE)
    if not exists(WORDS):
        execute(_WORD_TABLES)
    _create_triggers([QUEUE, WORDS, VECTORS] if with_vectors else [QUEUE, WORDS])
    execute(f"""
        INSERT INTO {QUEUE} SELECT id, dataset || '/' || tenant FROM {ENTRIES} WHERE dataset <> ''
        ON CONFLICT DO NOTHING
    """)


@writes
def drop() -> None:
    """Remove the tables and triggers. The extension stays, as the site may use it too."""
    execute(f"DROP FUNCTION IF EXISTS {_TRIGGER} CASCADE")
    execute(f"DROP TABLE IF EXISTS {QUEUE}, {WORDS}, {VECTORS}")


def _create_extension() -> None:
    try:
        execute("CREATE EXTENSION IF NOT EXISTS vector")
    except DatabaseError as error:
        raise ImproperlyConfigured(
            f"PostgresSearch with an embedder needs pgvector: {str(error).splitlines()[0]}. "
            "Install it on the server, and have a superuser run CREATE EXTENSION vector."
        ) from error
    [(version,)] = execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if tuple(map(int, version.split(".")[:2])) < MIN_PGVECTOR:
        raise ImproperlyConfigured(
            f"PostgresSearch needs pgvector 0.8 or later, and the database has {version}. "
            "Install a newer one, and run ALTER EXTENSION vector UPDATE."
        )


def _create_triggers(tables: list[str]) -> None:
    deletes = " ".join(f"DELETE FROM {table} WHERE entry_id = OLD.id;" for table in tables)
    # An entry that only gets a new vector or expiry stays findable while it waits in the queue.
    execute(f"""
        CREATE OR REPLACE FUNCTION {_TRIGGER}() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF TG_OP = 'TRUNCATE' THEN
                TRUNCATE {", ".join(tables)};
                RETURN NULL;
            ELSIF TG_OP = 'DELETE' OR TG_OP = 'UPDATE' AND
                (OLD.id, OLD.tenant, OLD.dataset, OLD.key, OLD.text)
                <> (NEW.id, NEW.tenant, NEW.dataset, NEW.key, NEW.text)
            THEN
                {deletes}
            ELSIF TG_OP = 'UPDATE' AND (OLD.expires_at, OLD.embedded_with, OLD.vector)
                IS NOT DISTINCT FROM (NEW.expires_at, NEW.embedded_with, NEW.vector)
            THEN
                RETURN NULL;
            END IF;
            IF NEW.dataset <> '' THEN
                INSERT INTO {QUEUE} VALUES (NEW.id, NEW.dataset || '/' || NEW.tenant)
                ON CONFLICT DO NOTHING;
            END IF;
            RETURN NULL;
        END $$
    """)
    for event, condition in {
        "insert": "FOR EACH ROW WHEN (NEW.dataset <> '')",
        "update": "FOR EACH ROW WHEN (OLD.dataset <> '' OR NEW.dataset <> '')",
        "delete": "FOR EACH ROW WHEN (OLD.dataset <> '')",
        "truncate": "",
    }.items():
        execute(f"""
            CREATE OR REPLACE TRIGGER {_TRIGGER}_{event} AFTER {event} ON {ENTRIES} {condition}
            EXECUTE FUNCTION {_TRIGGER}()
        """)


def has_graph(dimensions: int) -> bool:
    """Return whether vectors of this size have an HNSW index."""
    sql = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND indisvalid"
    return bool(execute(sql, [f"{VECTORS}_{dimensions}"]))


def build_graph(dimensions: int) -> None:
    name = f"{VECTORS}_{dimensions:d}"
    concurrently = "" if in_transaction() else "CONCURRENTLY"
    execute(f"DROP INDEX {concurrently} IF EXISTS {name}")  # An interrupted build leaves one.
    execute(f"""
        CREATE INDEX {concurrently} {name} ON {VECTORS}
        USING hnsw ((vector::halfvec({dimensions})) halfvec_ip_ops) WHERE dimensions = {dimensions}
    """)


def sizes_with_over(count: int) -> list[int]:
    """Return the sizes of which there are more vectors than `count`."""
    sql = f"SELECT dimensions FROM {VECTORS} GROUP BY 1 HAVING count(*) > %s"
    return [size for (size,) in execute(sql, [count])]
