"""Tarn reads a lake that DuckDB writes. Takes Tarn's URL, and the host of an empty PostgreSQL."""

import pathlib
import sys
import tempfile
from datetime import date

import duckdb
import psycopg
from duckdb_extensions import import_extension

COLUMNS = """id INTEGER, name VARCHAR, price DECIMAL(9, 2), ratio FLOAT, day DATE, seen TIMESTAMP,
    zoned TIMESTAMPTZ, raw BLOB, key UUID, flag BOOLEAN, big UBIGINT, span INTERVAL, clock TIME"""


def insert(first, last, table="sales.orders"):
    return f"""INSERT INTO {table} (id, name, price, ratio, day, seen, zoned, raw, key, flag, big,
            span, clock)
        SELECT i, nullif('湖 ''' || i % 5, '湖 ''0'), i / 4, i / 10, DATE '2026-01-01' + i::INTEGER,
            TIMESTAMP '2026-01-01 01:02:03.456' + to_days(i), to_timestamp(i), encode('é' || i),
            md5(i::VARCHAR)::UUID, i % 2 = 0, 18446744073709551615 - i, to_hours(i),
            TIME '01:02:03' + to_seconds(i)
        FROM range({first}, {last} + 1) t(i)"""


# DuckDB keeps the changes of up to ten rows in the catalog.
CHANGES = [
    f"CREATE SCHEMA sales; CREATE TABLE sales.orders ({COLUMNS})",
    insert(1, 100),
    insert(101, 104),
    "DELETE FROM sales.orders WHERE id IN (3, 102)",
    "DELETE FROM sales.orders WHERE id BETWEEN 20 AND 40",
    "DELETE FROM sales.orders WHERE id BETWEEN 50 AND 70",
    "UPDATE sales.orders SET price = -1 WHERE id IN (5, 103)",
    "ALTER TABLE sales.orders ADD note VARCHAR DEFAULT 'old'",
    insert(105, 106),
    "ALTER TABLE sales.orders ALTER id TYPE BIGINT",
    "ALTER TABLE sales.orders ALTER ratio TYPE DOUBLE",
    "ALTER TABLE sales.orders RENAME note TO remark",
    "ALTER TABLE sales.orders SET PARTITIONED BY (flag)",
    insert(200, 240),
    insert(300, 340),
    "CALL ducklake_flush_inlined_data('lake')",
    "CALL ducklake_merge_adjacent_files('lake')",
    "ALTER TABLE sales.orders DROP raw",
    "DELETE FROM sales.orders WHERE id = 301",
]


def answers(connection, table):
    """A REAL comes as text from one and as a double from the other."""
    conditions = ["true", "id > 102", "day < DATE '2026-01-09'", "name IS NULL"]
    queries = [f"SELECT * FROM {table} WHERE {it} ORDER BY id" for it in conditions]
    return [
        [(*row[:3], round(row[3], 4), *row[4:]) for row in connection.execute(query).fetchall()]
        for query in queries
    ]


def refusal(connection, sql):
    try:
        connection.execute(sql)
    except psycopg.Error as error:
        return error.sqlstate
    return None


def state(server, folder):
    tables = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'pond' ORDER BY 1")
    rows = [server.execute(f"TABLE pond.{name}").fetchall() for (name,) in tables.fetchall()]
    return rows, sorted(pathlib.Path(folder).rglob("*"))


with tempfile.TemporaryDirectory() as folder:
    address = f"host={sys.argv[2]} user=postgres dbname=postgres"
    tarn, server = (psycopg.connect(it, autocommit=True) for it in [sys.argv[1], address])
    tarn.prepare_threshold = None
    duck = duckdb.connect(
        config={"autoinstall_known_extensions": False, "extension_directory": f"{folder}/bin"}
    )
    for extension in ["ducklake", "postgres_scanner"]:
        import_extension(extension, con=duck)
    duck.execute(
        f"""SET TimeZone = 'UTC'; ATTACH 'ducklake:postgres:{address}' AS lake
            (DATA_PATH '{folder}/data', METADATA_SCHEMA 'pond'); USE lake"""
    )
    # With it, DuckDB 1.5.5 fails on its own table after a change of type.
    duck.execute("SET disabled_optimizers = 'statistics_propagation'")
    tarn.execute("SELECT metastore.define_catalog_connection(%s, '', '', '', '')", [sys.argv[2]])

    versions = {}
    for change in CHANGES:
        duck.execute(change)
        expected = answers(duck, "sales.orders")
        assert answers(tarn, "sales.orders") == expected, change
        (version,) = duck.execute("SELECT max(snapshot_id) FROM lake.snapshots()").fetchone()
        versions[version] = expected
    for version, expected in versions.items():
        assert answers(tarn, f"tarn.as_of('sales.orders', 'lake:{version}')") == expected, version

    duck.execute(f"""CREATE TABLE added (a INTEGER, b VARCHAR); 
        CREATE TABLE lists (n INTEGER, words VARCHAR[], days DATE[], raw BLOB[], s STRUCT(a INT));
        COPY (SELECT 'x' AS b, 7 AS a) TO '{folder}/theirs.parquet';
        CALL ducklake_add_data_files('lake', 'added', '{folder}/theirs.parquet')""")
    words = ["a", "b, c", None, "NULL", "", " x", "it's \\", "a\\b", "[x]"]
    lists = [words, [date(2024, 3, 1)], [b"\xaa,'"]]
    # The first row is inlined, and the others go to a file.
    for count in [1, 99]:
        duck.execute(f"INSERT INTO lists SELECT 1, ?, ?, ?, {{a: 1}} FROM range({count})", lists)
    before = state(server, folder)
    found = tarn.execute("SELECT words, days, raw, sum(n) FROM main.lists GROUP BY 1, 2, 3")
    assert found.fetchall() == [(*lists, 100)]
    assert tarn.execute("TABLE main.added").fetchall() == [(7, "x")]
    assert refusal(tarn, "TABLE main.lists") == "0A000"
    for sql in [
        "INSERT INTO main.added VALUES (1)",
        "DELETE FROM sales.orders",
        "ALTER TABLE main.added ADD c integer",
        "DROP TABLE main.added",
        "CREATE TABLE new (n integer) USING lake",
        "SELECT metastore.init(true)",
        "SELECT metastore.cleanup()",
        "SELECT metastore.expire_history(now())",
        "SELECT metastore.delete_expired_files()",
    ]:
        assert refusal(tarn, sql) == "25006", sql
    tarn.execute("SELECT metastore.init(); GRANT SELECT ON main.added TO PUBLIC")
    assert tarn.execute("SELECT * FROM metastore.check()").fetchall() == []
    assert state(server, folder) == before
