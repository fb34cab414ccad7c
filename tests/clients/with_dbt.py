"""dbt: seeds, models of each kind, a snapshot, tests and the documentation, all run twice.

A second argument makes the lake the default access method.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlparse

import psycopg

url = urlparse(sys.argv[1])
method = sys.argv[2] if len(sys.argv) > 2 else "heap"
tarn = psycopg.connect(sys.argv[1], autocommit=True)
tarn.execute(f"ALTER DATABASE {url.path[1:]} SET default_table_access_method = {method}")
target = {
    "type": "postgres",
    "host": url.hostname,
    "port": url.port,
    "user": url.username,
    "password": "",
    "dbname": url.path[1:],
    "schema": "shop",
    "threads": 2,
}
project = {
    "name": "shop",
    "profile": "shop",
    "flags": {"send_anonymous_usage_stats": False},
    "models": {"+persist_docs": {"relation": True, "columns": True}},
}
tested = {"name": "city", "description": "Where", "data_tests": ["unique", "not_null"]}
FILES = {
    "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": {"dev": target}}}),
    "dbt_project.yml": json.dumps(project),
    "seeds/sales.csv": "id,city,amount\n1,Århus,2.5\n2,Århus,4\n3,Oslo,1\n",
    "models/schema.yml": json.dumps({"models": [{"name": "totals", "columns": [tested]}]}),
    "models/loud.sql": "select id, upper(city) as city, amount from {{ ref('sales') }}",
    "models/totals.sql": """{{ config(materialized='table', indexes=[{'columns': ['city']}]) }}
        select city, sum(amount) as amount from {{ ref('loud') }} group by 1""",
    "models/log.sql": """{{ config(materialized='incremental', unique_key='id') }}
        select * from {{ ref('loud') }}""",
    "models/merged.sql": """{{ config(materialized='incremental', unique_key='city',
        incremental_strategy='merge') }} select city, avg(amount::numeric) as mean,
        array_agg(id order by id) as ids from {{ ref('sales') }} group by 1""",
    "models/kept.sql": """{{ config(materialized='materialized_view', indexes=[{'columns': ['id']}]) }}
        select * from {{ ref('sales') }}""",
    "snapshots/past.sql": """{% snapshot past %}
        {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('sales') }} {% endsnapshot %}""",
    "tests/sums.sql": """select 1 from {{ ref('totals') }}
        having sum(amount) filter (where city = 'ÅRHUS') is distinct from 6.5""",
}
if method == "lake":
    FILES["models/totals.sql"] = FILES["models/totals.sql"].replace("{'columns': ['city']}", "")

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for path, text in FILES.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    for command in (["build"], ["build"], ["docs", "generate"]):
        dbt = [Path(__file__).parents[2] / ".tools/dbt/bin/dbt", *command]
        subprocess.run(dbt, cwd=folder, check=True, stdout=sys.stderr)
        # The second build finds a changed row and a new one.
        changed = FILES["seeds/sales.csv"].replace("Oslo,1", "Oslo,2\n4,Oslo,3")
        (folder / "seeds/sales.csv").write_text(changed, encoding="utf-8")
    nodes = json.loads((folder / "target/catalog.json").read_text(encoding="utf-8"))["nodes"]

kinds = {node["metadata"]["name"]: node["metadata"]["type"] for node in nodes.values()}
tables = dict.fromkeys(["sales", "totals", "log", "merged", "past"], "BASE TABLE")
assert kinds == tables | {"loud": "VIEW", "kept": "MATERIALIZED VIEW"}
city = nodes["model.shop.totals"]["columns"]["city"]
assert (city["type"], city["comment"]) == ("text", "Where")

for query, expected in {
    "SELECT count(*), sum(amount) FROM shop.log": (4, 11.5),
    "SELECT mean, ids FROM shop.merged WHERE city = 'Oslo'": (2.5, [3, 4]),
    "SELECT count(*), count(dbt_valid_to) FROM shop.past": (5, 1),
    """SELECT array_agg(DISTINCT amname::text) FROM pg_class JOIN pg_am ON pg_am.oid = relam
       WHERE relnamespace = 'shop'::regnamespace AND relkind = 'r'""": ([method],),
}.items():
    assert tarn.execute(query).fetchall() == [expected], query
