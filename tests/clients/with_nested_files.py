"""Tarn reads the nested and unusual columns that pyarrow writes, and pyarrow reads Tarn's."""

import sys
from datetime import datetime, timedelta
from decimal import Decimal
from tempfile import TemporaryDirectory

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

with psycopg.connect(sys.argv[1], autocommit=True) as tarn, TemporaryDirectory() as folder:

    def rows(query):
        return tarn.execute(query).fetchall()

    def refusal(query):
        try:
            return rows(query)
        except psycopg.Error as error:
            return error.sqlstate

    def save(name, **columns):
        pq.write_table(pa.table(columns), f"{folder}/{name}", use_deprecated_int96_timestamps=True)
        return f"'{folder}/{name}'"

    moment = datetime.fromisoformat("2024-03-01 01:02:03")
    path = save(
        "nested",
        moments=[[moment, None], None],
        ragged=[[[1], [2, 3], None], []],
        pairs=pa.array(
            [[(1, {"a": 1.5})], None], pa.map_(pa.int8(), pa.struct({"a": pa.float64()}))
        ),
        trip=[{"took": timedelta(seconds=90)}, None],
        long=[Decimal("1" * 50), None],
        id=[1, 2],
    )
    found = rows(f"SELECT moments, ragged, pairs, (trip).took, long FROM read_parquet({path})")
    ragged, pairs = [[1], [2, 3], None], {"1": {"a": 1.5}}
    first = ([moment, None], ragged, pairs, timedelta(seconds=90), Decimal("1" * 50))
    assert found == [first, (None, [], None, None, None)], found
    # The statistics of the last column are found behind those of all the others' leaves.
    assert rows(f"SELECT id FROM read_parquet({path}) WHERE id > 1") == [(2,)]

    path = save("loose", word=[b"abc"], seen=[None])
    tarn.execute(f"CREATE TABLE t (word text, seen date); COPY t FROM {path} (FORMAT parquet)")
    assert rows("TABLE t") == [("abc", None)]

    duckdb.execute(f"COPY (SELECT 1::VARIANT AS v, 7 AS id) TO '{folder}/variant' (FORMAT parquet)")
    assert rows(f"SELECT id FROM read_parquet('{folder}/variant')") == [(7,)]
    assert refusal(f"SELECT v FROM read_parquet('{folder}/variant')") == "0A000"

    # The file has its one string once, and the array would have it 2,000 times.
    repeated = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 900_000])
    path = save("wide", words=pa.ListArray.from_arrays([0, 2000], repeated))
    assert refusal(f"SELECT words FROM read_parquet({path})") == "54000"

    # Once another program has changed a number, its exact twin no longer counts.
    tarn.execute(f"COPY (SELECT 1.0 / 4 AS n, ARRAY[1] AS a) TO '{folder}/out' (FORMAT parquet)")
    table = pq.read_table(f"{folder}/out")
    assert table.select(["n", "a"]).to_pylist() == [{"n": 0.25, "a": [1]}]
    pq.write_table(table.set_column(0, "n", pa.array([2.0])), f"{folder}/edited")
    assert rows(f"SELECT n FROM read_parquet('{folder}/edited')") == [(2.0,)]
