#!/usr/bin/env bash
# Measures large writes, an index build and the folder's size, beside PostgreSQL 18. See README.md.
set -euo pipefail

rows=${ROWS:-20000000} uuids=${UUIDS:-8000000} seconds=${DURATION:-600} history_mb=${HISTORY_MB:-1024}
parts=()
while (($# > 0)); do
    case $1 in
    --rows) rows=${2:?} && shift ;;
    --uuids) uuids=${2:?} && shift ;;
    --seconds) seconds=${2:?} && shift ;;
    --history-mb) history_mb=${2:?} && shift ;;
    writes | index | wide | folder) parts+=("$1") ;;
    *)
        echo "usage: $0 [--rows N] [--uuids N] [--seconds N] [--history-mb N] [writes] [index] [wide] [folder]" >&2
        exit 2
        ;;
    esac
    shift
done
((${#parts[@]} > 0)) || parts=(writes index wide folder)

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

status=0

cat >"$work/small.sql" <<'SQL'
UPDATE small SET n = n + 1;
\sleep 2 ms
SQL

miss() {
    echo "Missed: $*" >&2
    status=1
}

is_true() {
    awk "BEGIN { exit !($1) }"
}

ratio() {
    awk "BEGIN { printf \"%.2f\", $1 / $2 }"
}

# expect URL QUERY ANSWER
expect() {
    local answer
    answer=$(sql "$1" "$2")
    [[ $answer == "$3" ]] || fail "At $1, $2 gave $answer and not $3."
}

# timed URL STATEMENT: prints the seconds that it took.
timed() {
    local start=$EPOCHREALTIME
    sql "$1" "$2" >/dev/null || fail "At $1, $2 failed."
    awk "BEGIN { printf \"%.2f\", $EPOCHREALTIME - $start }"
}

fresh_tarn() {
    stop_tarn
    rm -rf "$work/tarn"
    start_tarn "$@"
}

# megabytes PATH...: the room that they take on the disk. A file may vanish meanwhile.
megabytes() {
    { du -cm "$@" 2>/dev/null || true; } | awk 'END { print $1 }'
}

# Commits one row at a time until stop_small_commits.
start_small_commits() {
    rm -f "$work"/latency.* "$work/stop"
    until [[ -f $work/stop ]]; do
        "$pg_bin/pgbench" --no-vacuum --time 1 --file "$work/small.sql" --log \
            --log-prefix "$work/latency" "$1" >/dev/null || exit
    done &
    helpers=($!)
}

# Sets wait_ms to the longest that a small commit took.
stop_small_commits() {
    touch "$work/stop"
    wait "${helpers[0]}" || fail "A small commit failed."
    helpers=()
    wait_ms=$(cat "$work"/latency.* | awk '$3 > most { most = $3 } END { print int(most / 1000) }')
}

load_orders() {
    sql "$1" "SET client_min_messages = warning; DROP TABLE IF EXISTS orders, small;
        CREATE TABLE small AS SELECT 0 AS n;
        CREATE TABLE orders AS SELECT n AS id, n % 1000 AS amount, md5(n::text) AS note
            FROM generate_series(1, $2) n;
        ALTER TABLE orders ADD PRIMARY KEY (id)"
    sql "$1" "VACUUM"
    sql "$1" "CHECKPOINT"
}

# measure SERVER WORK ROWS STATEMENT: the small commits also go on during the VACUUM that follows.
measure() {
    local url=${1}_url vacuum
    start_small_commits "${!url}"
    took[$1 $2 $3]=$(timed "${!url}" "$4")
    vacuum=$(timed "${!url}" VACUUM)
    stop_small_commits
    printf '%-10s %-7s %10d %9s %9s %9d\n' "$1" "$2" "$3" "${took[$1 $2 $3]}" "$vacuum" "$wait_ms"
    [[ $1 != tarn ]] || ((wait_ms < 500)) || miss "a small commit waited $wait_ms ms for the $2."
}

writes() {
    local count server url work_name peer relative growth
    local -A took
    printf '\n%-10s %-7s %10s %9s %9s %9s\n' Server Work rows seconds VACUUM "wait ms"
    for count in $((rows / 2)) "$rows"; do
        fresh_tarn --memory 256MB
        for server in tarn postgres; do
            url=${server}_url url=${!url}
            load_orders "$url" "$count"
            measure "$server" UPDATE "$count" "UPDATE orders SET amount = amount + 1"
            expect "$url" "SELECT count(*) FROM orders WHERE amount = id % 1000 + 1" "$count"
            measure "$server" DELETE "$count" "DELETE FROM orders"
            expect "$url" "SELECT count(*) FROM orders" 0
        done
        load_orders "$tarn_url" "$count"
        sql "$tarn_url" "CREATE TABLE history (LIKE orders) USING lake"
        measure tarn move "$count" \
            "WITH moved AS (DELETE FROM orders RETURNING *) INSERT INTO history TABLE moved"
        expect "$tarn_url" "SELECT (SELECT count(*) FROM orders), count(*) FROM history" "0|$count"
        echo "Tarn had at most $(peak_mb) MB resident."
        (($(peak_mb) < 768)) || miss "that should be under 768 MB."
    done
    for work_name in UPDATE DELETE move; do
        peer=${work_name/move/DELETE}
        relative=$(ratio "${took[tarn $work_name $rows]}" "${took[postgres $peer $rows]}")
        growth=$(ratio "${took[tarn $work_name $rows]}" "${took[tarn $work_name $((rows / 2))]}")
        echo "The $work_name takes $relative times PostgreSQL's $peer, and $growth times as long as for half the rows."
        is_true "$relative <= 1.5" || miss "the $work_name should take at most 1.5 times PostgreSQL's time."
        is_true "$growth <= 2.5" || miss "twice the rows should take about twice the time."
    done
}

# Prints the room that Tarn's base file takes once it has given back all that is free.
live_mb() {
    sql "$tarn_url" "VACUUM FULL"
    megabytes "$work/tarn/base"
}

index() {
    local url before tarn_seconds tarn_mb postgres_seconds postgres_mb
    local create="CREATE INDEX by_token ON tokens (token)"
    fresh_tarn
    for url in "$tarn_url" "$postgres_url"; do
        sql "$url" "CREATE TABLE tokens AS SELECT gen_random_uuid() AS token FROM generate_series(1, $uuids)"
        sql "$url" "VACUUM"
        sql "$url" "CHECKPOINT"
    done
    before=$(live_mb)
    tarn_seconds=$(timed "$tarn_url" "$create")
    tarn_mb=$(($(live_mb) - before))
    postgres_seconds=$(timed "$postgres_url" "$create")
    postgres_mb=$(sql "$postgres_url" "SELECT pg_relation_size('by_token') >> 20")
    printf '\n%-22s %9s %9s\n' "Index on $uuids uuids" seconds MB
    printf '%-22s %9s %9d\n' tarn "$tarn_seconds" "$tarn_mb" postgres "$postgres_seconds" "$postgres_mb"
    is_true "$tarn_seconds <= $postgres_seconds" || miss "the index should take no more time than PostgreSQL's."
    ((tarn_mb <= postgres_mb)) || miss "the index should take no more space than PostgreSQL's."
}

# A thousand rows with about 100 kB each of a web server's log.
wide() {
    local url before tarn_mb postgres_mb
    local -A took
    fresh_tarn
    before=$(live_mb)
    for url in "$tarn_url" "$postgres_url"; do
        took[load $url]=$(timed "$url" "CREATE TABLE logs AS SELECT id, 0 AS reads, string_agg(format(
            '%s INFO [worker-%s] GET /api/v1/orders/%s status=%s bytes=%s ms=%s agent=Mozilla/5.0',
            timestamp '2026-01-01' + (id * 1000 + line) * interval '37 ms', line % 16,
            ascii(md5(id || '.' || line)) * 7919::bigint * (id + line) % 1000003, (ARRAY[200, 200, 404, 500])[line % 4 + 1],
            id * line % 9973, line * 7 % 311), E'\n') AS body
            FROM generate_series(1, 1000) id, generate_series(1, 1000) line GROUP BY id")
        took[update $url]=$(timed "$url" "UPDATE logs SET reads = reads + 1")
        took[read $url]=$(timed "$url" "SELECT count(*) FROM logs WHERE body LIKE '%status=503%'")
    done
    tarn_mb=$(($(live_mb) - before))
    postgres_mb=$(sql "$postgres_url" "SELECT pg_total_relation_size('logs') >> 20")
    printf '\n%-22s %9s %9s %9s %9s\n' \
        "$(sql "$tarn_url" "SELECT sum(length(body))::bigint >> 20 FROM logs") MB of log text" load update read MB
    printf '%-22s %9s %9s %9s %9d\n' \
        tarn "${took[load $tarn_url]}" "${took[update $tarn_url]}" "${took[read $tarn_url]}" "$tarn_mb" \
        postgres "${took[load $postgres_url]}" "${took[update $postgres_url]}" "${took[read $postgres_url]}" "$postgres_mb"
    ((2 * tarn_mb <= 3 * postgres_mb)) || miss "the text should take at most 1.5 times PostgreSQL's space."
}

cat >"$work/whole.sql" <<'SQL'
UPDATE notes SET n = n + 1;
SQL

cat >"$work/ranges.sql" <<'SQL'
\set first 100 * random(0, 159)
UPDATE notes SET n = n + 1 WHERE id > :first AND id <= :first + 100;
SQL

folder() {
    local script clients live most size limit
    printf '\n%-22s %9s %9s %9s %9s\n' "Steady updates of" tps "live MB" "most MB" "limit MB"
    for script in whole ranges; do
        clients=1
        [[ $script == whole ]] || clients=4
        fresh_tarn
        sql "$tarn_url" "ALTER DATABASE postgres SET tarn.history_size = '${history_mb}MB'"
        sql "$tarn_url" "CREATE TABLE notes (id integer PRIMARY KEY, n bigint, note text);
            INSERT INTO notes SELECT id, 0, string_agg(md5(id || '.' || part), '')
                FROM generate_series(1, 16000) id, generate_series(1, 30) part GROUP BY id"
        live=$(live_mb) most=0
        "$pg_bin/pgbench" --no-vacuum --client "$clients" --time $((seconds / 2)) \
            --file "$work/$script.sql" "$tarn_url" >"$work/output" 2>&1 &
        helpers=($!)
        while kill -0 "${helpers[0]}" 2>/dev/null; do
            size=$(megabytes "$work/tarn/base")
            most=$((size > most ? size : most))
            sleep 0.2
        done
        wait "${helpers[0]}" || fail "pgbench failed: $(cat "$work/output")"
        helpers=()
        limit=$((live + 2 * history_mb))
        printf '%-22s %9s %9d %9d %9d\n' "$script" \
            "$(awk '$1 == "tps" { printf "%.1f", $3 }' "$work/output")" "$live" "$most" "$limit"
        ((most <= limit)) || miss "the base file should stay within the live data and twice tarn.history_size."
    done
}

start_postgres -c shared_buffers=256MB
for part in "${parts[@]}"; do
    "$part"
done
exit "$status"
