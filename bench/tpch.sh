#!/usr/bin/env bash
# Compares Tarn's row tables with PostgreSQL 18 on the TPC-H queries. See README.md.
set -euo pipefail

scale=0.1 rounds=5
while (($# > 0)); do
    case $1 in
    --scale) scale=${2:?} && shift ;;
    --rounds) rounds=${2:?} && shift ;;
    *) echo "usage: $0 [--scale N] [--rounds N]" >&2 && exit 2 ;;
    esac
    shift
done

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=bench/tpch/common.sh
source bench/tpch/common.sh

start_tarn --memory 2GB
start_postgres
sql "$postgres_url" "ALTER DATABASE postgres SET work_mem = '256MB'"
for url in "$tarn_url" "$postgres_url"; do
    run "$url" -f bench/tpch/schema.sql
    load "$url" "$scale" "${tables[@]}"
    run "$url" -f bench/tpch/indexes.sql
done

# Round 0 only warms the caches.
for ((round = 0; round <= rounds; round++)); do
    if ((round % 2)); then order=(tarn postgres); else order=(postgres tarn); fi
    for server in "${order[@]}"; do
        measure "$server"
        ((round > 0)) || rm "$work/$server.times"
    done
    diff "$work/postgres.answers" "$work/tarn.answers" >"$work/output" ||
        fail "The answers differ. Each line starts with its query's number: $(head "$work/output")"
done

echo "Tarn gave PostgreSQL's $(wc -l <"$work/tarn.answers") rows in every round."
report postgres PostgreSQL
