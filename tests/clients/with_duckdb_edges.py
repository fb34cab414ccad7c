"""DuckDB reads Tarn's odd defaults, bounds and changes. Takes the arguments of with_duckdb.py."""

import sys
from tempfile import TemporaryDirectory

import duckdb
import psycopg
from duckdb_extensions import import_extension

# Each type, with a value as Tarn takes it and as DuckDB shows it.
VALUES = [
    ("bytea", "", ""),
    ("bytea", r"\xaa625c270063", r"\xAAb\x5C\x27\x00c"),
    ("interval", "-1 month +2 days", "-1 month 2 days"),
    ("interval", "-14 months -2 days +3.004 seconds", "-1 year -2 months -2 days 00:00:03.004"),
    ("date", "0044-03-15 BC", "0044-03-15 (BC)"),
    ("date", "-infinity", "-infinity"),
    ("timestamp", "0044-03-15 01:02:03 BC", "0044-03-15 (BC) 01:02:03"),
    ("timestamptz", "0001-01-01 01:02:03+00 BC", "0001-01-01 (BC) 01:02:03+00"),
    ("time", "24:00:00", "24:00:00"),
    ("float8", "-Infinity", "-inf"),
    ("boolean", "true", "true"),
    ("text", "NULL", "NULL"),
    ("jsonb", '{"a": "é"}', '{"a": "é"}'),
]
INLINE_VALUES = [
    ("interval", "1 month 2 days 3.004 seconds", None),
    ("numeric(38, 20)", "123456789012345678.12345678901234567891", None),
    ("real", "0.1", None),
    ("float8", "NaN", None),
    ("char(4)", "é", None),
    ("json", '{"a":  1}', None),
    ("timestamptz", "infinity", None),
    ("timestamp", "20000-01-01 00:00:00.000001", None),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", None),
]
FEED = """SELECT snapshot_id, rowid, change_type, n, m
          FROM ducklake_table_changes('lake', 'public', 'kept', {}, {}) ORDER BY ALL"""


def rows(query):
    return duck.execute(query).fetchall()


def newest():
    return tarn.execute("SELECT max(snapshot_id) FROM ducklake.ducklake_snapshot").fetchone()[0]


def assert_each_is_found(table):
    """The catalog's bounds must rule out no value that DuckDB itself reads."""
    texts = [text for (text,) in rows(f"SELECT v::VARCHAR FROM lake.{table}")]
    assert texts, table
    # DuckDB answers min() and max() from the bounds too.
    extremes = rows(f"SELECT min(v)::VARCHAR, max(v)::VARCHAR FROM lake.{table}")
    read = rows(f"SELECT list_min(list(v))::TEXT, list_max(list(v))::TEXT FROM lake.{table}")
    assert extremes == read, (table, extremes, read)
    for text in texts:
        for test in ["=", "<=", ">="]:
            found = rows(f"SELECT v::VARCHAR FROM lake.{table} WHERE v {test} '{text}'")
            assert (text,) in found, (table, test, text)


def defaults_and_partitions():
    for number, (kind, given, shown) in enumerate(VALUES):
        key = "" if kind == "jsonb" else "v"
        tarn.execute(
            f"""CREATE TABLE d{number} (v {kind}) USING lake WITH (partition_by = '{key}');
                INSERT INTO d{number} VALUES ('{given}');
                ALTER TABLE d{number} ADD old {kind} DEFAULT '{given}'"""
        )
        found = rows(f"SELECT v::VARCHAR, old::VARCHAR FROM lake.public.d{number} WHERE v = old")
        assert found == [(shown, shown)], (kind, found)
        assert_each_is_found(f"public.d{number}")


def inline_values():
    for number, (kind, given, _) in enumerate(VALUES[:2] + VALUES[4:] + INLINE_VALUES):
        tarn.execute(f"CREATE TABLE i{number} (v {kind}) USING lake")
        tarn.execute(f"INSERT INTO i{number} VALUES ('{given}'), (NULL)")
        query = f"SELECT v::VARCHAR FROM lake.public.i{number} ORDER BY rowid"
        inline = rows(query)
        tarn.execute(f"SELECT metastore.compact('i{number}')")
        assert len(inline) == 2 and inline == rows(query), (kind, inline, rows(query))


def upkeep():
    """Neither a flush nor a merge shows in the change feed, or in any version."""
    duck.execute("SET threads = 1")
    tarn.execute("CREATE TABLE kept (n integer, m integer) USING lake")
    first, states, feed = newest(), {}, []
    load = "SELECT metastore.copy_table('kept', 'SELECT n, 0 AS m FROM generate_series({}) n')"
    for change in [
        "INSERT INTO kept VALUES (1, 0), (2, 0), (3, 0)",
        load.format("10, 19"),
        "DELETE FROM kept WHERE n IN (2, 11)",
        "UPDATE kept SET m = 1 WHERE n IN (3, 12)",
        None,
        load.format("20, 29"),
        "UPDATE kept SET m = 2 WHERE n IN (1, 3, 13, 20)",
        "DELETE FROM kept WHERE n = 14",
        None,
        "INSERT INTO kept VALUES (40, 0)",
        None,
        "DELETE FROM kept WHERE n = 15",
        "TRUNCATE kept",
        None,
    ]:
        tarn.execute(change or "SELECT metastore.compact('kept')")
        last = newest()
        states[last] = tarn.execute("TABLE kept ORDER BY n").fetchall()
        before, feed = feed, rows(FEED.format(first, last))
        assert feed[: len(before)] == before, (change, before, feed)
        assert change or feed == before, (before, feed)
        assert rows("SELECT count(*) FROM lake.public.kept") == [(len(states[last]),)]
        for version, state in states.items():
            table = f"lake.public.kept AT (VERSION => {version})"
            assert rows(f"FROM {table} ORDER BY n") == state, (change, version)
            assert rows(f"SELECT count(*) FROM {table}") == [(len(state),)], (change, version)
    for version in states:
        assert rows(FEED.format(version, version)) == [it for it in feed if it[0] == version]
    duck.execute("RESET threads")


def bounds():
    for number, (kind, values) in enumerate(
        [
            ("date", "('0044-03-15 BC'), ('2024-03-01'), ('infinity')"),
            ("date", "('-infinity'), ('0044-03-15 BC')"),
            ("timestamp", "('0044-03-15 BC'), ('infinity')"),
            ("char(3)", r"('a'), (E'a\t'), ('b')"),
            ("text", "(repeat(chr(1114111), 40)), ('a')"),
        ]
    ):
        tarn.execute(
            f"CREATE TABLE b{number} (v {kind}) USING lake; INSERT INTO b{number} VALUES {values}"
        )
        assert_each_is_found(f"public.b{number}")
    tarn.execute(
        """CREATE TABLE nanos (n integer) USING lake;
           SELECT metastore.add_column('nanos', 'v', 'timestamp_ns')"""
    )
    for value in ["2024-03-01", "2262-04-11 23:47:16.854775", "infinity", "-infinity"]:
        tarn.execute(f"INSERT INTO nanos (v) VALUES ('{value}')")
        assert_each_is_found("public.nanos")


def added_files():
    duck.execute(
        f"""COPY (SELECT '2024-03-01 00:00:00.000000999'::TIMESTAMP_NS AS v)
                TO '{folder}/zoned.parquet';
            COPY (SELECT unnest([1, 'nan'::DOUBLE]) AS v) TO '{folder}/nan.parquet';
            COPY (SELECT 2 AS b, 1 AS v) TO '{folder}/swapped.parquet'"""
    )
    # DuckDB writes no nanoseconds with a zone, so this sets isAdjustedToUTC in the footer.
    with open(f"{folder}/zoned.parquet", "r+b") as file:
        file.seek(file.read().rindex(b"\x8c\x12\x1c\x3c") + 1)
        file.write(b"\x11")
    tarn.execute(
        f"""SELECT metastore.add_storage('shore', 'file://{folder}'),
                   metastore.add_folder('in', 'shore', '.')"""
    )
    for name, columns in [
        ("zoned", "v timestamptz"),
        ("nan", "v float8"),
        ("swapped", "v integer, b integer"),
    ]:
        tarn.execute(f"CREATE TABLE {name} ({columns}) USING lake WITH (storage = 'shore')")
        tarn.execute(f"SELECT metastore.add_files('{name}', 'in/{name}.parquet')")
        assert_each_is_found(f"public.{name}")
    assert rows("FROM lake.public.swapped") == [(1, 2)]

    duck.execute(
        f"COPY (SELECT '2024-03-01 00:00:00.000000999'::TIMESTAMP_NS AS v) TO '{folder}/ns.parquet'"
    )
    tarn.execute(f"SELECT metastore.add_table('ns', 'shore', 'file://{folder}/ns.parquet')")
    for _ in range(2):
        tarn.execute("SELECT metastore.add_files('ns', 'in/ns.parquet')")
    past = f"SELECT epoch_ns(v) % 1000 FROM lake.main.ns AT (VERSION => {newest()})"
    tarn.execute("SELECT metastore.compact('ns')")
    assert rows(past) == [(999,), (999,)]


def changes():
    # DuckLake 1.5 keeps the place of a delete's snapshot in a field that each file's reader resets.
    duck.execute("SET threads = 1")
    expected, states = [], {}
    for change, deleted, inserted in [
        ("DELETE FROM log WHERE n = 5", [5], []),
        ("DELETE FROM log WHERE n = 2", [2], []),
        ("DELETE FROM log WHERE n = 7", [7], []),
        ("UPDATE log SET m = 1 WHERE n = 3", [3], [3]),
        ("DELETE FROM log WHERE m = 0", [1, 4, 6, 8, 9], []),
    ]:
        tarn.execute(change)
        version = newest()
        expected += [(version, "delete", n) for n in deleted]
        expected += [(version, "insert", n) for n in inserted]
        states[version] = tarn.execute("TABLE log ORDER BY n").fetchall()
    for first, state in states.items():
        assert rows(f"FROM lake.public.log AT (VERSION => {first}) ORDER BY n") == state
        for last in range(first, version + 1):
            found = rows(
                f"""SELECT snapshot_id, change_type, n
                    FROM ducklake_table_changes('lake', 'public', 'log', {first}, {last})
                    ORDER BY ALL"""
            )
            assert found == [it for it in expected if first <= it[0] <= last], (first, last, found)
    duck.execute("RESET threads")


def numbers_and_lists():
    tarn.execute(
        """CREATE TABLE numbers (v numeric, a float8[]) USING lake;
           INSERT INTO numbers VALUES (1.0 / 3, '{1,NULL}'), (0.1, '{}');
           INSERT INTO numbers VALUES ('NaN', '{NaN,2}'), (-5, NULL);
           INSERT INTO numbers VALUES (1e400, NULL);
           ALTER TABLE numbers ADD old numeric DEFAULT -1e400;
           CREATE TABLE totals USING lake AS SELECT sum(n * 0.25) AS v FROM generate_series(1, 2) n"""
    )
    assert_each_is_found("public.numbers")
    found = rows("SELECT * FROM lake.public.numbers WHERE a[1] = 1")
    assert found == [(1 / 3, [1, None], float("-inf"))], found
    assert rows("SELECT v FROM lake.public.numbers WHERE a[1] > 9 AND a IS NOT NULL AND isnan(v)")
    assert rows("SELECT v::TEXT, typeof(v) FROM lake.public.totals") == [("0.75", "DECIMAL(38,2)")]
    tarn.execute("ALTER TABLE totals ALTER v TYPE numeric; INSERT INTO totals VALUES (0.125)")
    assert_each_is_found("public.totals")


def users_types():
    tarn.execute(
        """CREATE EXTENSION hstore;
           CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
           CREATE TYPE line AS (item text, price numeric, moods mood[]);
           CREATE TABLE nested (v mood, l line, h hstore) USING lake WITH (partition_by = 'v');
           INSERT INTO nested VALUES ('ok', ('x', 1.5, '{ok,sad}'), 'k=>v'), ('glad', NULL, NULL)"""
    )
    tarn.execute("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'")
    tarn.execute("ALTER TYPE line RENAME ATTRIBUTE item TO product")
    assert_each_is_found("public.nested")
    found = rows("FROM lake.public.nested WHERE l.product = 'x' AND h['k'] = 'v'")
    line = {"product": "x", "price": 1.5, "moods": ["fine", "sad"]}
    assert found == [("fine", line, {"k": "v"})], found
    assert rows("SELECT v FROM lake.public.nested WHERE l.price IS NULL") == [("glad",)]


with psycopg.connect(sys.argv[1], autocommit=True) as tarn, TemporaryDirectory() as folder:
    duck = duckdb.connect(
        config={"autoinstall_known_extensions": False, "extension_directory": f"{folder}/bin"}
    )
    for extension in ["ducklake", "postgres_scanner"]:
        import_extension(extension, con=duck)
    tarn.execute("CREATE TABLE log USING lake AS SELECT n, 0 AS m FROM generate_series(1, 9) n")
    schema = "ducklake" if len(sys.argv) == 2 else "public"
    duck.execute(
        f"""SET TimeZone = 'UTC'; ATTACH 'ducklake:postgres:{sys.argv[-1]}' AS lake
            (READ_ONLY, METADATA_SCHEMA '{schema}')"""
    )
    changes()
    defaults_and_partitions()
    bounds()
    numbers_and_lists()
    # A shared lake cannot have a type that only one node has.
    if schema == "ducklake":
        users_types()
    added_files()
    if len(sys.argv) == 2:
        inline_values()
        upkeep()
