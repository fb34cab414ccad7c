"""pandas: a frame comes back as it went in."""

import sys

import pandas as pd
import sqlalchemy as sa

engine = sa.create_engine(sys.argv[1].replace("postgresql:", "postgresql+psycopg:"))
frame = pd.DataFrame(
    {
        "n": range(3),
        "depth in m": [0.1, None, 1e300],
        "name": ["Red", "湖", None],
        "frozen": [True, False, True],
        "seen": pd.to_datetime(["2026-01-02 03:04:05.000006"] * 3, utc=True),
    }
)

frame.to_sql("lakes", engine)
frame.to_sql("lakes", engine, if_exists="replace", index=False)
pd.testing.assert_frame_equal(pd.read_sql_table("lakes", engine), frame)

frame.to_sql("lakes", engine, if_exists="append", index=False, method="multi")
counts = pd.read_sql("SELECT frozen, count(*) FROM lakes GROUP BY 1 ORDER BY 1", engine)
assert counts.to_dict("list") == {"frozen": [False, True], "count": [2, 4]}
