"""Tools that walk over every table take none of Tarn's own for the user's."""

import sys

import duckdb
import psycopg
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from duckdb_extensions import import_extension

url = sys.argv[1]
db = psycopg.connect(url, autocommit=True)
db.execute("CREATE TABLE trips USING lake AS SELECT generate_series(1, 5000) AS id")
db.execute("CREATE TABLE boats (id integer, name text)")
db.execute("INSERT INTO boats SELECT n, repeat('x', 50) FROM generate_series(1, 20000) n")
db.execute("DELETE FROM boats WHERE id % 4 = 0; ANALYZE")

models = sa.MetaData()
sa.Table("trips", models, sa.Column("id", sa.Integer))
sa.Table("boats", models, sa.Column("id", sa.Integer), sa.Column("name", sa.Text))
with sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:")).connect() as connection:
    migration = MigrationContext.configure(connection, opts={"include_schemas": True})
    assert compare_metadata(migration, models) == []

# DuckDB's scanner splits a table into ranges of ctid, by its number of pages.
assert db.execute("SELECT relpages FROM pg_class WHERE relname = 'boats'").fetchone()[0] > 50
duck = duckdb.connect()
import_extension("postgres_scanner", con=duck)
duck.execute(f"ATTACH '{url}' AS tarn (TYPE postgres); SET pg_pages_per_task = 10")
counted = "SELECT count(*), count(DISTINCT id) FROM tarn.public."
assert duck.execute(counted + "boats").fetchone() == (15000, 15000)
assert duck.execute(counted + "trips").fetchone() == (5000, 5000)
duck.execute("DELETE FROM tarn.public.boats WHERE id > 100")
duck.execute("UPDATE tarn.public.boats SET name = 'y' WHERE id < 3")
changed = db.execute("SELECT count(*), count(*) FILTER (WHERE name = 'y') FROM boats")
assert changed.fetchone() == (75, 2)

tables = db.execute(
    """SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
       WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1"""
).fetchall()
assert tables == [("public.boats",), ("public.trips",)]
db.execute("TRUNCATE " + ", ".join(name for (name,) in tables))
