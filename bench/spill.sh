#!/usr/bin/env bash
# Runs each operator on input ten times --memory, beside PostgreSQL 18. See README.md.
set -euo pipefail

megabytes=256 accelerate=on
while (($# > 0)); do
    case $1 in
    --megabytes) megabytes=${2:?} && shift ;;
    --rows-only) accelerate=off ;;
    *) echo "usage: $0 [--megabytes N] [--rows-only]" >&2 && exit 2 ;;
    esac
    shift
done

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

# Every query passes the column s through its operator. Its values are all different.
value_bytes=256
rows=$((10 * megabytes * 1024 * 1024 / value_bytes))
limit_mb=$((megabytes + 512))
setup="CREATE TABLE t AS SELECT i, i % 1000 AS g, repeat(md5(i::text), $value_bytes / 32) AS s
        FROM generate_series(1, $rows) i;
    CREATE FUNCTION all_values() RETURNS SETOF text LANGUAGE sql AS 'SELECT s FROM t';
    ANALYZE t"

# compare OPERATOR STATEMENTS
compare() {
    local answers=() seconds=() start
    for url in "$tarn_url?options=-c%20tarn.accelerate%3D$accelerate" "$postgres_url"; do
        start=$(date +%s.%N)
        answers+=("$(sql "$url" "$2")")
        seconds+=("$(awk -v start="$start" -v end="$(date +%s.%N)" 'BEGIN { print end - start }')")
    done
    [[ -n ${answers[0]} && ${answers[0]} == "${answers[1]}" ]] ||
        fail "$1: Tarn answers ${answers[0]}, and PostgreSQL ${answers[1]}."
    result "$1" "PostgreSQL 18" s "${seconds[@]}"
    echo "$1: right, with a peak so far of $(peak_mb) MB" >&2
}

# Sums up the column s of a query, whatever the order of its rows.
digest() {
    echo "SELECT count(*), sum(ascii(s) * ascii(right(s, 1))) FROM ($1) q"
}

start_tarn --memory "${megabytes}MB"
# Tarn gives one operator up to a third of its budget.
start_postgres -c "work_mem=$((megabytes / 3))MB"
sql "$tarn_url" "$setup"
sql "$postgres_url" "$setup"

compare "Sort" "SELECT i FROM t ORDER BY s OFFSET $((rows - 5))"
compare "Hash join" "$(digest "SELECT a.s FROM t a JOIN t b ON a.s = b.s AND a.i <= b.i")"
compare "Full join" "$(digest "SELECT coalesce(a.s, b.s) s FROM t a FULL JOIN t b ON a.i = b.i + 9")"
compare "IN" "$(digest "SELECT s FROM t WHERE s IN (SELECT s FROM t WHERE i > 9)")"
compare "DISTINCT" "$(digest "SELECT DISTINCT s FROM t")"
compare "EXCEPT" "$(digest "SELECT s FROM t EXCEPT SELECT s FROM t WHERE g > 0")"
compare "Many groups" "$(digest "SELECT s FROM t GROUP BY s HAVING cardinality(array_agg(i)) = 1")"
compare "Growing groups" "$(digest "SELECT md5(string_agg(s, '' ORDER BY i)) s FROM t GROUP BY g")"
compare "count(DISTINCT)" "SELECT count(DISTINCT s), count(DISTINCT g) FROM t"
compare "Median" "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY s) FROM t"
compare "Grouping sets" "$(digest "SELECT s FROM t GROUP BY GROUPING SETS (s, g, ())")"
compare "Window" "$(digest "SELECT greatest(lag(s, 9) OVER w, min(s) OVER w) s FROM t
    WINDOW w AS (ORDER BY i ROWS 9 PRECEDING)")"
compare "WITH" "$(digest "WITH c AS (SELECT s FROM t) TABLE c UNION ALL TABLE c")"
compare "WITH RECURSIVE" "$(digest "WITH RECURSIVE r AS (SELECT s FROM t UNION TABLE r) TABLE r")"
compare "SQL function" "$(digest "SELECT s FROM all_values() s")"
compare "Held cursor" "BEGIN; DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT i, s FROM t ORDER BY i;
    COMMIT; FETCH LAST c; FETCH ABSOLUTE $((rows / 2)) c; FETCH BACKWARD 2 c"

show_results
(($(peak_mb) < limit_mb)) || fail "The server went past $limit_mb MB."
