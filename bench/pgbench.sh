#!/usr/bin/env bash
# Compares Tarn with PostgreSQL 18 on pgbench. See README.md.
set -euo pipefail

scale=10 seconds=30 rounds=3
workloads=(select-only read-write)
while (($# > 0)); do
    case $1 in
    --scale) scale=${2:?} && shift ;;
    --seconds) seconds=${2:?} && shift ;;
    --rounds) rounds=${2:?} && shift ;;
    --serializable) workloads+=(serializable) ;;
    *) echo "usage: $0 [--scale N] [--seconds N] [--rounds N] [--serializable]" >&2 && exit 2 ;;
    esac
    shift
done

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

# measure WORKLOAD URL
measure() {
    case $1 in
    select-only) tps "$2" --time "$seconds" --select-only ;;
    read-write) tps "$2" --time "$seconds" ;;
    serializable)
        PGOPTIONS='-c default_transaction_isolation=serializable' \
            tps "$2" --time "$seconds" --max-tries 100
        ;;
    esac
    # Neither server may leave writing to be done during the other's turn.
    sql "$2" VACUUM
    sql "$2" CHECKPOINT
}

start_tarn --memory 2GB
start_postgres
for url in "$tarn_url" "$postgres_url"; do
    quietly "$pg_bin/pgbench" --initialize --scale "$scale" "$url"
    sql "$url" CHECKPOINT
done

for workload in "${workloads[@]}"; do
    for ((round = 1; round <= rounds; round++)); do
        if ((round % 2)); then order=(tarn postgres); else order=(postgres tarn); fi
        for server in "${order[@]}"; do
            url=${server}_url
            measure "$workload" "${!url}" >>"$work/$workload.$server"
            echo "$workload, round $round, $server: $(tail -n 1 "$work/$workload.$server") tps" >&2
        done
    done
done
check_sums "$tarn_url"
check_sums "$postgres_url"

printf '\n%-14s %10s %10s %6s\n' "median tps" Tarn PostgreSQL ratio
for workload in "${workloads[@]}"; do
    echo "$workload $(median "$work/$workload.tarn") $(median "$work/$workload.postgres")"
done | awk '{ printf "%-14s %10.0f %10.0f %6.2f\n", $1, $2, $3, $2 / $3 }'
