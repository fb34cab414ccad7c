"""postgres_exporter: a scrape has no errors, and its figures are real."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psycopg

EXPORTER = Path(__file__).parents[2] / ".tools/debian/usr/bin/prometheus-postgres-exporter"

with psycopg.connect(sys.argv[1]) as db:
    db.execute("CREATE TABLE boats AS SELECT generate_series(1, 1234) AS id")
    database = db.info.dbname
with socket.create_server(("127.0.0.1", 0)) as free:
    address = f"127.0.0.1:{free.getsockname()[1]}"

exporter = subprocess.Popen(
    # This release's bgwriter collector reads columns that PostgreSQL 17 removed.
    [EXPORTER, "--no-collector.bgwriter", f"--web.listen-address={address}"],
    env=os.environ | {"DATA_SOURCE_NAME": f"{sys.argv[1]}?sslmode=disable"},
    stderr=subprocess.PIPE,
    text=True,
)
try:
    deadline = time.monotonic() + 60
    while True:
        try:
            page = build_opener(ProxyHandler({})).open(f"http://{address}/metrics").read().decode()
            break
        except OSError:
            assert time.monotonic() < deadline and exporter.poll() is None
            time.sleep(0.1)
finally:
    exporter.terminate()
log = exporter.communicate()[1]

samples = [line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#")]


def value(name, label=""):
    (found,) = (v for key, v in samples if key.split("{")[0] == name and label in key)
    return float(found)


ours = f'datname="{database}"'
assert "pq:" not in log, log
assert (value("pg_up"), value("pg_exporter_last_scrape_error")) == (1, 0), log
assert value("pg_stat_database_tup_inserted", ours) >= 1234
assert value("pg_stat_database_xact_commit", ours) >= 1
assert value("pg_database_size_bytes", ours) > 10_000
assert value("pg_settings_block_size") == 8192
