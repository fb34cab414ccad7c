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

# run URL FLAGS...: runs psql with the scale in a variable.
run() {
    "$pg_bin/psql" -XAtq -v ON_ERROR_STOP=1 -v scale="$scale" "${@:2}" "$1"
}

# measure SERVER: runs all the queries in one session, and keeps each one's answer and time.
measure() {
    local url=${1}_url
    run "${!url}" -c '\timing on' -f bench/tpch/queries.sql |
        awk -v to="$work/$1." '/^Time: / { print ++done, $2 >>(to "times"); next }
            { print done + 1, $0 >(to "answers") }'
}

# medians SERVER: prints each query's number and its median time.
medians() {
    sort -k1,1n -k2,2n "$work/$1.times" | awk -v n="$rounds" '{ v[(NR - 1) % n + 1] = $2 }
        NR % n == 0 { print $1, (v[int((n + 1) / 2)] + v[int(n / 2) + 1]) / 2 }'
}

generator=$(command -v tpchgen-cli || echo .tools/tpchgen/bin/tpchgen-cli)
if [[ ! -x $generator ]]; then
    echo "tpchgen-cli is missing. Installing it from PyPI into .tools." >&2
    quietly python3 -m pip install --target .tools/tpchgen 'tpchgen-cli==4.*'
fi
quietly "$generator" csv --scale-factor "$scale" --output-dir "$work/csv"

start_tarn --memory 2GB
start_postgres
sql "$postgres_url" "ALTER DATABASE postgres SET work_mem = '256MB'"
for url in "$tarn_url" "$postgres_url"; do
    run "$url" -f bench/tpch/schema.sql
    for file in "$work"/csv/*.csv; do
        sql "$url" "COPY $(basename "$file" .csv) FROM STDIN (FORMAT csv, HEADER)" <"$file"
    done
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
printf '\n%-10s %10s %10s %6s\n' "median ms" Tarn PostgreSQL ratio
paste <(medians tarn) <(medians postgres) | awk '
    function show(name, a, b) { printf "%-10s %10.1f %10.1f %6.2f\n", name, a, b, a / b }
    { show("query " $1, $2, $4); tarn += $2; postgres += $4 }
    END { show("total", tarn, postgres) }'
