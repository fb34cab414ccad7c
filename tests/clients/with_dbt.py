"""dbt: seeds, models of each kind, a snapshot, tests and the documentation, all run twice."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlparse

url = urlparse(sys.argv[1])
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
    "models/kept.sql": """{{ config(materialized='materialized_view', indexes=[{'columns': ['id']}]) }}
        select * from {{ ref('sales') }}""",
    "snapshots/past.sql": """{% snapshot past %}
        {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('sales') }} {% endsnapshot %}""",
    "tests/sums.sql": """select 1 from {{ ref('totals') }}
        having sum(amount) filter (where city = 'ÅRHUS') is distinct from 6.5""",
}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for path, text in FILES.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    for command in (["build"], ["build"], ["docs", "generate"]):
        dbt = [Path(__file__).parents[2] / ".tools/dbt/bin/dbt", *command]
        subprocess.run(dbt, cwd=folder, check=True, stdout=sys.stderr)
    nodes = json.loads((folder / "target/catalog.json").read_text(encoding="utf-8"))["nodes"]

kinds = {node["metadata"]["name"]: node["metadata"]["type"] for node in nodes.values()}
tables = dict.fromkeys(["sales", "totals", "log", "past"], "BASE TABLE")
assert kinds == tables | {"loud": "VIEW", "kept": "MATERIALIZED VIEW"}
city = nodes["model.shop.totals"]["columns"]["city"]
assert (city["type"], city["comment"]) == ("text", "Where")
