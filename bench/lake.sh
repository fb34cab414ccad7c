#!/usr/bin/env bash
# Compares Tarn's lake tables with DuckDB on the TPC-H queries, and shows how they grow. See README.md.
set -euo pipefail

rounds=5 parts=()
while (($# > 0)); do
    case $1 in
    --rounds) rounds=${2:?} && shift ;;
    queries | large | snapshots | load) parts+=("$1") ;;
    *) echo "usage: $0 [--rounds N] [queries] [large] [snapshots] [load]" >&2 && exit 2 ;;
    esac
    shift
done
((${#parts[@]} > 0)) || parts=(queries large snapshots load)

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=bench/tpch/common.sh
source bench/tpch/common.sh

duckdb=$(tool duckdb-cli '1.5.*' duckdb_cli/duckdb)

# use SCALE: sets `scale`, and `url` to the database for it, which is loaded if it is missing.
use() {
    scale=$1 url=${tarn_url%/*}/scale$1
    [[ -z $(sql "$tarn_url" "SELECT 1 FROM pg_database WHERE datname = 'scale$1'") ]] || return 0
    sql "$tarn_url" "CREATE DATABASE scale$1"
    # DuckDB would take the padding of a char(n) for part of the text.
    sed 's/ char(/ varchar(/g' bench/tpch/schema.sql | run "$url" -c 'SET default_table_access_method = lake' -f -
    load "$url" "$scale" "${tables[@]}"
}

# pass NAME: runs the queries on Tarn.
pass() {
    run "$url" -c '\timing on' -f bench/tpch/queries.sql | keep "$1"
}

# over_files KIND: prints the statements that make each table a DuckDB view or table.
over_files() {
    for table in "${tables[@]}"; do
        echo "CREATE $1 $table AS FROM '$(sql "$url" "SELECT path FROM axe_catalog.pga_table WHERE table_name = '$table'")*.parquet';"
    done
}

# duckdb_passes FILE NAME...: runs its input, and then the queries once for each name, in one process.
duckdb_passes() {
    sed "s/:scale/$scale/" bench/tpch/queries.sql >"$work/queries.sql"
    {
        cat
        echo "SET threads = $(nproc); SET parquet_metadata_cache = true; SET temp_directory = '$work/spill';"
        echo ".timer on"
        for name in "${@:2}"; do printf '.print Pass %s\n.read %s\n' "$name" "$work/queries.sql"; done
    } | "$duckdb" -bail -list -noheader "$1" | awk -v to="$work/" '
        /^Pass / { file = to $2 ".raw"; printf "" >file; next }
        /^Run Time/ { print "Time:", $5 * 1000 >file; next }
        { print >file }'
    for name in "${@:2}"; do keep "$name" <"$work/$name.raw"; done
}

# DuckDB divides in floating point, so numbers are compared to ten digits.
rounded() {
    awk -F '[ |]' '{ for (i = 2; i <= NF; i++) if ($i ~ /^-?[0-9]+\.[0-9]+$/) $i = sprintf("%.10g", $i)
        $1 = $1; print }' "$work/$1.answers"
}

require_same() {
    diff <(rounded "$1") <(rounded "$2") >"$work/output" ||
        fail "The answers differ. Each line starts with its query's number: $(head "$work/output")"
}

restart() {
    stop_tarn
    start_tarn "$@"
}

part_queries() {
    restart
    use 1
    over_files TABLE | "$duckdb" -bail "$work/own.duckdb"
    for ((round = 1; round <= rounds; round++)); do
        restart
        use 1
        pass first
        pass tarn
        over_files VIEW | duckdb_passes :memory: duckdb-first duckdb
        duckdb_passes "$work/own.duckdb" warm-up own </dev/null
        for name in first tarn own; do require_same duckdb "$name"; done
    done
    echo "Tarn gave the $(wc -l <"$work/tarn.answers") rows of DuckDB $("$duckdb" --version) in every round." >&2
    report duckdb DuckDB >&2
    result "TPC-H scale 1, repeated" "DuckDB on the same files" ms "$(mean tarn)" "$(mean duckdb)"
    result "TPC-H scale 1, first run after a restart" "DuckDB on the same files" ms "$(mean first)" "$(mean duckdb-first)"
    result "TPC-H scale 1, repeated" "DuckDB on its own tables" ms "$(mean tarn)" "$(mean own)"
}

part_large() {
    restart --memory 1GB
    local start=$SECONDS peak
    use 10
    peak=$(peak_mb)
    echo "Loaded scale 10, with $(sql "$url" 'SELECT count(*) FROM lineitem') rows of lineitem," \
        "in $((SECONDS - start)) s, with $peak MB resident at most." >&2
    ((peak < 2048)) || fail "That is 2 GB or more."
    over_files VIEW | duckdb_passes :memory: duckdb-10
    restart --memory 4GB
    for ((round = 1; round <= rounds; round++)); do
        use 1
        pass warm-up
        pass scale-1
        use 10
        pass scale-10
        require_same duckdb-10 scale-10
    done
    paste <(medians scale-1) <(medians scale-10) >&2
    result "TPC-H scale 10, in 4 GB" "10 times Tarn at scale 1" ms "$(mean scale-10)" "$(awk "BEGIN { print 10 * $(mean scale-1) }")"
}

# latency DATABASE STATEMENT TIMES: prints its mean milliseconds.
latency() {
    echo "$2" >"$work/statement.sql"
    quietly "$pg_bin/pgbench" --no-vacuum --file "$work/statement.sql" --transactions "$3" "${tarn_url%/*}/$1"
    awk '/^latency average/ { print $4 }' "$work/output"
}

part_snapshots() {
    local insert='INSERT INTO t VALUES (1)' count
    restart
    for count in 100 10000; do
        sql "$tarn_url" "CREATE DATABASE after$count"
        sql "${tarn_url%/*}/after$count" "CREATE TABLE t (n integer) USING lake"
        latency "after$count" "$insert" "$count" >/dev/null
    done
    for ((round = 1; round <= rounds; round++)); do
        for count in 100 10000; do
            latency "after$count" "$insert" 20 >>"$work/commit.$count"
            latency "after$count" "EXPLAIN SELECT sum(n) FROM t WHERE n > 0" 1000 >>"$work/plan.$count"
        done
    done
    [[ $(sql "${tarn_url%/*}/after10000" "SELECT sum(n) FROM t") == $((10000 + 20 * rounds)) ]] || fail "Rows are missing."
    result "A lake commit after 10,000 snapshots" "Tarn after 100" ms "$(median "$work/commit.10000")" "$(median "$work/commit.100")"
    result "Planning after 10,000 snapshots" "Tarn after 100" ms "$(median "$work/plan.10000")" "$(median "$work/plan.100")"
}

# timed FILE COMMAND...: adds the command's milliseconds to a file.
timed() {
    local start=$EPOCHREALTIME
    quietly "${@:2}"
    awk "BEGIN { print ($EPOCHREALTIME - $start) * 1000 }" >>"$1"
}

part_load() {
    local format rows sums='SELECT count(*), sum(l_orderkey), max(l_shipdate), sum(length(l_comment)) FROM'
    local -A names=([csv]=CSV [parquet]=Parquet)
    restart
    "$generator" csv --quiet --stdout --scale-factor "${LOAD_SCALE:-1}" --tables lineitem >"$work/in.csv"
    "$duckdb" -bail -c "COPY (FROM '$work/in.csv') TO '$work/in.parquet'"
    for format in csv parquet; do
        rows="SELECT * FROM read_$format('$work/in.$format')"
        for ((round = 1; round <= rounds; round++)); do
            sql "$tarn_url" "SET client_min_messages = error; DROP TABLE IF EXISTS loaded"
            timed "$work/load.$format" sql "$tarn_url" "CREATE TABLE loaded USING lake AS $rows"
            timed "$work/copy.$format" "$duckdb" -bail -c "SET threads = $(nproc); COPY ($rows) TO '$work/out.parquet'"
        done
        [[ $(sql "$tarn_url" "$sums loaded") == $("$duckdb" -list -noheader -c "$sums '$work/out.parquet'") ]] ||
            fail "The rows loaded from ${names[$format]} differ."
        result "Loading lineitem from ${names[$format]}" "DuckDB writing Parquet" ms \
            "$(median "$work/load.$format")" "$(median "$work/copy.$format")"
    done
}

for part in "${parts[@]}"; do "part_$part"; done
show_results
