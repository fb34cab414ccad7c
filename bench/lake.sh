#!/usr/bin/env bash
# Compares Tarn's lake tables with DuckDB on the TPC-H queries, and measures a large load. See README.md.
set -euo pipefail

scale=1 rounds=5 load_scale=10 parts=()
while (($# > 0)); do
    case $1 in
    --scale) scale=${2:?} && shift ;;
    --rounds) rounds=${2:?} && shift ;;
    --load-scale) load_scale=${2:?} && shift ;;
    queries | load) parts+=("$1") ;;
    *) echo "usage: $0 [--scale N] [--rounds N] [--load-scale N] [queries] [load]" >&2 && exit 2 ;;
    esac
    shift
done
((${#parts[@]} > 0)) || parts=(queries load)

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=bench/tpch/common.sh
source bench/tpch/common.sh

# DuckDB would take the padding of a char(n) for part of the text.
start_lake() {
    rm -rf "$work/tarn"
    start_tarn "$@"
    sed 's/ char(/ varchar(/g' bench/tpch/schema.sql |
        run "$tarn_url" -c 'SET default_table_access_method = lake' -f -
}

# Runs the queries twice in one process, and measures the second time.
measure_duckdb() {
    local oid
    {
        echo "SET threads = $(nproc); SET parquet_metadata_cache = true;"
        for table in "${tables[@]}"; do
            oid=$(sql "$tarn_url" "SELECT '$table'::regclass::oid")
            echo "CREATE VIEW $table AS FROM '$work/tarn/lake/*/t$oid/*.parquet';"
        done
        echo ".once $work/warm-up"
        sed "s/:scale/$scale/" bench/tpch/queries.sql | tee "$work/queries.sql" | grep -v '^--' | tr '\n' ' '
        printf '\n.timer on\n.read %s\n' "$work/queries.sql"
    } | "$duckdb" -bail -list -noheader | awk '/^Run Time/ { print "Time:", $5 * 1000; next } 1' | keep duckdb
}

# DuckDB divides in floating point, so numbers are compared to ten digits.
rounded() {
    awk -F '[ |]' '{ for (i = 2; i <= NF; i++) if ($i ~ /^-?[0-9]+\.[0-9]+$/) $i = sprintf("%.10g", $i)
        $1 = $1; print }' "$work/$1.answers"
}

part_queries() {
    duckdb=$(tool duckdb-cli '1.5.*' duckdb_cli/duckdb)
    start_lake --memory 4GB
    load "$tarn_url" "$scale" "${tables[@]}"
    measure tarn
    rm "$work/tarn.times"
    for ((round = 1; round <= rounds; round++)); do
        measure tarn
        measure_duckdb
        diff <(rounded duckdb) <(rounded tarn) >"$work/output" ||
            fail "The answers differ. Each line starts with its query's number: $(head "$work/output")"
    done
    echo "Tarn gave the $(wc -l <"$work/tarn.answers") rows of DuckDB $("$duckdb" --version) in every round."
    report duckdb DuckDB
    stop_tarn
}

part_load() {
    start_lake --memory 1GB
    local start=$SECONDS peak
    load "$tarn_url" "$load_scale" lineitem
    peak=$(peak_mb)
    echo "Loaded $(sql "$tarn_url" 'SELECT count(*) FROM lineitem') rows in $((SECONDS - start)) s, with $peak MB resident at most."
    ((peak < 2048)) || fail "That is 2 GB or more."
    stop_tarn
}

for part in "${parts[@]}"; do "part_$part"; done
