#!/usr/bin/env bash
# Checks that the TPC-H queries on S3 get the same answers with two workers as with none. See README.md.
set -euo pipefail

scale=${1:-1} rounds=1

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=bench/tpch/common.sh
source bench/tpch/common.sh

# start NAME PATTERN COMMAND...: runs a helper until the end, and sets `found` to what it prints.
start() {
    "${@:3}" >"$work/$1.log" &
    helpers+=($!)
    until found=$(grep -so "$2" "$work/$1.log"); do
        kill -0 $! 2>/dev/null || fail "The $1 did not start."
        sleep 0.1
    done
}

mkdir "$work/s3"
start s3 'http://.*' scripts/s3-server.sh "$work/s3"
export AWS_ENDPOINT_URL_S3=$found AWS_ACCESS_KEY_ID=tarn AWS_SECRET_ACCESS_KEY=tarn-secret AWS_SESSION_TOKEN=
export TARN_WORKER_SECRET=$SRANDOM$SRANDOM
workers=()
for n in 1 2; do
    start "worker$n" '127.*' env TMPDIR="$work" "$TARN" worker --port 0 --memory 4GB
    workers+=("$found")
done

start_tarn --memory 4GB
sql "$tarn_url" "SELECT metastore.add_storage('cloud', 's3://lake')" >/dev/null
sed -z "s/);/) USING lake WITH (storage = 'cloud');/g" bench/tpch/schema.sql | run "$tarn_url" -f -
load "$tarn_url" "$scale" "${tables[@]}"
alone_url=$tarn_url
measure alone
stop_tarn

start_tarn --memory 4GB --workers "${workers[0]},${workers[1]}"
measure tarn
diff "$work/alone.answers" "$work/tarn.answers" >"$work/output" ||
    fail "The answers differ. Each line starts with its query's number: $(head "$work/output")"
! grep "failed" "$work/tarn.log" || fail "A query was not spread."
sed -z 's/\n\n/&EXPLAIN ANALYZE /g' bench/tpch/queries.sql | run "$tarn_url" -f - >"$work/plans"
both=$(awk '/^Planning Time/ { n += seen; seen = 0 } /read [1-9].*; .* read [1-9]/ { seen = 1 } END { print n }' "$work/plans")
((both == 22)) || fail "Both workers read rows in only $both queries."

echo "Two workers gave one node's $(wc -l <"$work/tarn.answers") rows, and both read rows in all $both queries."
grep -m 1 Workers "$work/plans"
report alone "no workers"
