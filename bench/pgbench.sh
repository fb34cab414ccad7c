#!/usr/bin/env bash
# Compares Tarn with PostgreSQL 18 on pgbench. See README.md.
set -euo pipefail

seconds=8 rounds=5 parts=()
while (($# > 0)); do
    case $1 in
    --seconds) seconds=${2:?} && shift ;;
    --rounds) rounds=${2:?} && shift ;;
    select | write | serializable | audit | restart | large) parts+=("$1") ;;
    *) echo "usage: $0 [--seconds N] [--rounds N] [select] [write] [serializable] [audit] [restart] [large]" >&2 && exit 2 ;;
    esac
    shift
done
((${#parts[@]} > 0)) || parts=(select write serializable audit restart large)

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

# alternate NAME COMMAND...: has each server in turn run a command, which prints a figure.
# The command finds `server` and `url` set.
alternate() {
    local round order server url
    for ((round = 1; round <= rounds; round++)); do
        if ((round % 2)); then order=(tarn postgres); else order=(postgres tarn); fi
        for server in "${order[@]}"; do
            url=${server}_url url=${!url}
            "${@:2}" >>"$work/$1.$server"
            echo "$1, round $round, $server: $(tail -n 1 "$work/$1.$server")" >&2
            # Neither server may leave writing to be done during the other's turn.
            sql "$url" VACUUM
            sql "$url" CHECKPOINT
        done
    done
}

# compare NAME TITLE UNIT
compare() {
    result "$2" "PostgreSQL" "$3" "$(median "$work/$1.tarn")" "$(median "$work/$1.postgres")"
}

# timed COMMAND...: prints the seconds that it takes.
timed() {
    local start=$EPOCHREALTIME
    "$@"
    awk "BEGIN { print $EPOCHREALTIME - $start }"
}

initialize() {
    quietly "$pg_bin/pgbench" --initialize --scale "$1" "$url"
}

reads() {
    tps "$url" --time "$seconds" --select-only --protocol "$1"
}

# writes CLIENTS: with a checkpoint half way. Also files the 99th percentile of the latencies.
writes() {
    (sleep $((seconds / 2)) && sql "$url" CHECKPOINT) &
    tps "$url" --time "$seconds" --client "$1" --log --log-prefix "$work/latencies"
    wait $!
    cut -d ' ' -f 3 "$work"/latencies.* | sort -n |
        awk '{ v[NR] = $1 } END { print v[int(NR * 0.99)] / 1000 }' >>"$work/p99-$1.$server"
    rm "$work"/latencies.*
    check_sums "$url"
}

serializable_writes() {
    PGOPTIONS='-c default_transaction_isolation=serializable' tps "$url" --time "$seconds" --max-tries 100
    check_sums "$url"
}

audited_writes() {
    sql "$url" "CREATE TABLE audit (at timestamptz, who name, operation text, old jsonb, new jsonb);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
            INSERT INTO audit VALUES (now(), current_user, TG_OP, to_jsonb(OLD), to_jsonb(NEW));
            RETURN NULL;
        END';
        CREATE TRIGGER audit AFTER UPDATE ON pgbench_accounts FOR EACH ROW EXECUTE FUNCTION audit()"
    tps "$url" --time "$seconds"
    (($(awk '/actually processed/ { print $NF }' "$work/output") <= $(sql "$url" "SELECT count(*) FROM audit"))) ||
        fail "$server has not logged every change."
    sql "$url" "DROP TRIGGER audit ON pgbench_accounts; DROP FUNCTION audit; DROP TABLE audit"
}

come_back() {
    "start_$server"
    url=${server}_url url=${!url}
    sql "$url" "SELECT abalance FROM pgbench_accounts WHERE aid = 1" >/dev/null
}

crash() {
    local before acknowledged load
    before=$(sql "$url" "SELECT count(*) FROM pgbench_history")
    "$pg_bin/pgbench" --no-vacuum --protocol prepared --client 8 --jobs 2 --time 600 "$url" \
        >"$work/load" 2>/dev/null &
    load=$!
    sleep "$seconds"
    "kill_$server"
    wait "$load" || true
    timed come_back
    acknowledged=$(awk '/actually processed/ { print $NF }' "$work/load")
    ((acknowledged > 0 && $(sql "$url" "SELECT count(*) FROM pgbench_history") >= before + acknowledged)) ||
        fail "$server has lost commits."
    check_sums "$url"
}

small_cache_writes() {
    tps "$url" --time "$seconds"
}

load_large() {
    sql "$url" "DROP TABLE pgbench_accounts"
    sql "$url" CHECKPOINT
    timed initialize 100
    [[ $(sql "$url" "SELECT count(*) FROM pgbench_accounts") == 10000000 ]] || fail "$server lacks rows."
}

part_select() {
    alternate prepared reads prepared
    compare prepared "Select-only, prepared" tps
    alternate simple reads simple
    compare simple "Select-only, simple protocol" tps
}

part_write() {
    for clients in 8 64; do
        alternate "write-$clients" writes "$clients"
        compare "write-$clients" "Read-write, $clients clients" tps
        compare "p99-$clients" "Read-write, $clients clients, 99th percentile" ms
    done
}

part_serializable() {
    alternate serializable serializable_writes
    compare serializable "Read-write at Serializable" tps
}

part_audit() {
    alternate audit audited_writes
    compare audit "Read-write with an auditing trigger" tps
}

part_restart() {
    alternate restart crash
    compare restart "Restart after kill -9 under load" s
}

part_large() {
    alternate load load_large
    compare load "Loading scale 100" s
    stop_tarn
    stop_postgres
    start_tarn --memory 256MB
    start_postgres -c shared_buffers=256MB
    alternate small-cache small_cache_writes
    check_sums "$tarn_url"
    check_sums "$postgres_url"
    compare small-cache "Read-write at scale 100, in 256 MB" tps
}

start_tarn
start_postgres
for url in "$tarn_url" "$postgres_url"; do
    initialize 10
    sql "$url" CHECKPOINT
    # Both read every page, and agree on the rows.
    sql "$url" "SELECT count(*), sum(aid), sum(abalance) FROM pgbench_accounts WHERE aid > 0"
done | uniq -d | grep -q . || fail "The servers have different rows."
for part in "${parts[@]}"; do "part_$part"; done
show_results
