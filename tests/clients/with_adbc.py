"""ADBC: it loads the types from pg_type, and moves Arrow tables by binary COPY."""

import datetime as dt
import sys

import pyarrow as pa
from adbc_driver_postgresql import dbapi

rows = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int64()),
        "name": ["Åsa", None, "Bo"],
        "weight": [1.5, 2.25, None],
        "born": [dt.date(2020, 2, 29), None, dt.date(1969, 12, 31)],
        "tags": pa.array([[1, 2], [], None], pa.list_(pa.int32())),
    }
)

with dbapi.connect(sys.argv[1]) as db, db.cursor() as cursor:
    assert cursor.adbc_ingest("pets", rows) == 3
    db.commit()

    cursor.execute("SELECT * FROM pets ORDER BY id")
    assert cursor.fetch_arrow_table().to_pylist() == rows.to_pylist()
    cursor.execute("SELECT name FROM pets WHERE id = $1", (1,))
    assert cursor.fetchall() == [("Åsa",)]

    assert db.adbc_get_table_schema("pets").names == rows.schema.names
    objects = db.adbc_get_objects(db_schema_filter="public", table_name_filter="pets")
    schemas = [
        schema
        for catalog in objects.read_all().to_pylist()
        for schema in catalog["catalog_db_schemas"] or []
    ]
    (table,) = [table for schema in schemas for table in schema["db_schema_tables"]]
    columns = sorted(table["table_columns"], key=lambda column: column["ordinal_position"])
    assert [column["column_name"] for column in columns] == rows.schema.names
