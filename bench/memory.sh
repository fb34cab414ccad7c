#!/usr/bin/env bash
# Shows that Tarn's memory follows --memory and not the size of the data. See README.md.
set -euo pipefail

scale=100 rows=10000000 seconds=30
while (($# > 0)); do
    case $1 in
    --scale) scale=${2:?} ;;
    --rows) rows=${2:?} ;;
    --seconds) seconds=${2:?} ;;
    *) echo "usage: $0 [--scale N] [--rows N] [--seconds N]" >&2 && exit 2 ;;
    esac
    shift 2
done

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

budget=256MB limit_mb=768 status=0

# Prints the server's peak resident memory so far, and the time since the last report.
report() {
    local peak
    peak=$(peak_mb)
    printf '%-36s %5d s   peak %4d MB\n' "$1" "$SECONDS" "$peak"
    ((peak < limit_mb)) || status=1
    SECONDS=0
}

start_tarn --memory "$budget"
SECONDS=0
quietly "$pg_bin/pgbench" --initialize --scale "$scale" "$tarn_url"
report "pgbench -i -s $scale"
rate=$(tps "$tarn_url" --time "$seconds")
check_sums "$tarn_url"
report "read-write, $rate tps"
stop_tarn
rm -rf "$work/tarn"

start_tarn --memory "$budget"
sql "$tarn_url" "CREATE TABLE copied (id bigint PRIMARY KEY, note text)"
SECONDS=0
seq "$rows" | awk '{ print $1 "\tthis is row number " $1 }' | sql "$tarn_url" "COPY copied FROM STDIN"
count=$(sql "$tarn_url" "SELECT count(*) FROM copied")
((count == rows)) || fail "COPY left $count rows of $rows."
report "COPY of $rows rows"

((status == 0)) || fail "The server went past $limit_mb MB."
