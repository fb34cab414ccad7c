"""psycopg 3: typed parameters, pipelines, savepoints, named cursors and COPY."""

import datetime as dt
import sys
from decimal import Decimal
from uuid import UUID

import psycopg
from psycopg.types import TypeInfo
from psycopg.types.json import Jsonb

VALUES = {
    "smallint": -2,
    "bigint": 2**62,
    "numeric(12, 3)": Decimal("-1234.500"),
    "float8": 0.1,
    "boolean": True,
    "text": "湖 'tarn'",
    "bytea": b"\0\xff",
    "uuid": UUID(int=7),
    "date": dt.date(2024, 2, 29),
    "time": dt.time(23, 59, 59, 999999),
    "timestamp": dt.datetime.fromisoformat("1999-12-31T23:00:00.000001"),
    "timestamptz": dt.datetime(2026, 1, 2, 3, 4, 5, tzinfo=dt.UTC),
    "interval": dt.timedelta(days=3, seconds=4),
    "integer[]": [1, None, 3],
    "text[]": ["a,b", '"', ""],
}

with psycopg.connect(sys.argv[1], autocommit=True) as db:
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES))
    db.execute(f"CREATE TABLE every ({columns})")
    row = tuple(VALUES.values())
    for mark, binary in [("%s", False), ("%t", True), ("%b", True)]:
        insert = f"INSERT INTO every VALUES ({', '.join([mark] * len(row))}) RETURNING *"
        assert db.execute(insert, row, binary=binary).fetchall() == [row]
    assert db.execute("SELECT %s -> 'a'", [Jsonb({"a": [1]})]).fetchone() == ([1],)

    db.execute("CREATE TABLE t (n integer PRIMARY KEY, note text)")
    db.cursor().executemany("INSERT INTO t VALUES (%s, %s)", [(n, str(n)) for n in range(500)])
    for n in range(10):  # After five, psycopg prepares it.
        assert db.execute("SELECT note FROM t WHERE n = %s", [n]).fetchone() == (str(n),)

    try:
        with db.pipeline():
            db.execute("DELETE FROM t WHERE n = ANY (%s)", [[1, 2]])
            db.execute("INSERT INTO t VALUES (3)")
            db.execute("DELETE FROM t")
        raise AssertionError("the pipeline should fail")
    except psycopg.errors.UniqueViolation as error:
        assert error.diag.constraint_name == "t_pkey"
    assert db.execute("SELECT count(*) FROM t").fetchone() == (500,)

    with db.transaction():
        db.execute("DELETE FROM t WHERE n >= 100")
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM t")
        with db.cursor("walk") as cursor:
            cursor.execute("SELECT n FROM t WHERE n >= %s ORDER BY n", [90])
            assert cursor.fetchmany(2) == [(90,), (91,)]
            cursor.scroll(6)
            assert cursor.fetchall() == [(98,), (99,)]

    for format_ in ["text", "binary"]:
        db.execute("TRUNCATE t")
        rows = [(1, "tab\there"), (2, None)]
        with db.cursor().copy(f"COPY t FROM STDIN (FORMAT {format_})") as copy:
            copy.set_types(["int4", "text"])
            for it in rows:
                copy.write_row(it)
        with db.cursor().copy(f"COPY t TO STDOUT (FORMAT {format_})") as copy:
            copy.set_types(["int4", "text"])
            assert sorted(copy.rows()) == rows

    info = TypeInfo.fetch(db, "varchar")
    assert (info.oid, info.array_oid, info.regtype) == (1043, 1015, "character varying")
    assert TypeInfo.fetch(db, "hstore") is None
