#!/usr/bin/env bash
# Shows what an old reader costs Tarn and PostgreSQL 18. See README.md.
set -euo pipefail

seconds=60 rows=1000000 parts=()
while (($# > 0)); do
    case $1 in
    --seconds) seconds=${2:?} && shift ;;
    --rows) rows=${2:?} && shift ;;
    hot | versions | queue) parts+=("$1") ;;
    *) echo "usage: $0 [--seconds N] [--rows N] [hot] [versions] [queue]" >&2 && exit 2 ;;
    esac
    shift
done
((${#parts[@]} > 0)) || parts=(hot versions queue)

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

steps=10 status=0
# PostgreSQL's queue slows so much that it would need hours to finish.
patience=$((2 * seconds))

cat >"$work/hot.sql" <<'SQL'
\set id random(1, 10)
UPDATE hot SET n = n + 1 WHERE id = :id;
SQL

cat >"$work/queue.sql" <<'SQL'
INSERT INTO queue (payload) VALUES (repeat('x', 50));
DELETE FROM queue WHERE id = (SELECT id FROM queue ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
SQL

miss() {
    echo "Missed: $*" >&2
    status=1
}

# expect URL QUERY ANSWER
expect() {
    local answer
    answer=$(sql "$1" "$2")
    [[ $answer == "$3" ]] || fail "At $1, $2 gave $answer and not $3."
}

# hold_reader URL QUERY: opens a Repeatable Read transaction, and leaves it idle.
hold_reader() {
    coproc reader { "$pg_bin/psql" -XAtq -v ON_ERROR_STOP=1 "$1"; }
    reader_query=$2
    echo "BEGIN ISOLATION LEVEL REPEATABLE READ; $reader_query;" >&"${reader[1]}"
    read -r reader_answer <&"${reader[0]}"
}

# The reader must still get its first answer.
release_reader() {
    local answer pid=$!
    echo "$reader_query; COMMIT; \\q" >&"${reader[1]}"
    read -r answer <&"${reader[0]}"
    [[ $answer == "$reader_answer" ]] || fail "The reader saw $reader_answer, and then $answer."
    wait "$pid"
}

fresh_tarn() {
    stop_tarn
    rm -rf "$work/tarn"
    start_tarn
}

create_hot() {
    sql "$1" "SET client_min_messages = warning; DROP TABLE IF EXISTS hot;
        CREATE TABLE hot (id integer PRIMARY KEY, n bigint);
        INSERT INTO hot SELECT generate_series(1, 10), 0"
}

# step URL SCRIPT: runs the next of `steps` equal parts of `rows` transactions.
step() {
    tps "$1" --file "$work/$2.sql" --transactions $((rows / steps / 8))
}

ratio() {
    awk "BEGIN { printf \"%.2f\", $1 / $2 }"
}

is_below() {
    awk "BEGIN { exit !($1 < $2) }"
}

hot() {
    local server url before held after relative
    printf '\n%-22s %10s %10s %10s %6s\n' "Hot rows, tps" before "reader" after ratio
    for server in tarn postgres; do
        url=${server}_url url=${!url}
        create_hot "$url"
        before=$(tps "$url" --file "$work/hot.sql" --time "$seconds")
        hold_reader "$url" "SELECT sum(n) FROM hot"
        held=$(tps "$url" --file "$work/hot.sql" --time "$seconds")
        release_reader
        create_hot "$url"
        after=$(tps "$url" --file "$work/hot.sql" --time "$seconds")
        relative=$(ratio "2 * $held" "($before + $after)")
        printf '%-22s %10d %10d %10d %6s\n' "$server" "$before" "$held" "$after" "$relative"
        [[ $server != tarn ]] || ! is_below "$relative" 0.9 || miss "the reader slowed the updates."
    done
}

versions() {
    local n rate memory folder half_memory half_folder count
    sql "$tarn_url" "ALTER DATABASE postgres SET tarn.history_retention = 0"
    create_hot "$tarn_url"
    hold_reader "$tarn_url" "SELECT sum(n) FROM hot"
    printf '\n%-22s %10s %10s %10s\n' "No window, updates" tps "memory MB" "folder MB"
    for ((n = 1; n <= steps; n++)); do
        rate=$(step "$tarn_url" hot)
        memory=$(peak_mb) folder=$(du -sm "$work/tarn" | cut -f 1)
        printf '%-22d %10d %10d %10d\n' $((n * rows / steps)) "$rate" "$memory" "$folder"
        ((n != steps / 2)) || half_memory=$memory half_folder=$folder
    done
    expect "$tarn_url" "SELECT sum(n) FROM hot" "$rows"
    sleep 5
    count=$(sql "$tarn_url" "SELECT count(*) FROM tarn.versions('hot')")
    release_reader
    echo "Tarn keeps $count versions."
    ((count == 20)) || miss "there should be 20 versions."
    ((memory * 10 <= half_memory * 11 && folder * 10 <= half_folder * 11)) ||
        miss "memory or the folder grew by over a tenth in the second half."

    create_hot "$postgres_url"
    hold_reader "$postgres_url" "SELECT sum(n) FROM hot"
    for ((n = 0, SECONDS = 0; n < steps && SECONDS < patience; n++)); do
        rate=$(step "$postgres_url" hot)
    done
    sql "$postgres_url" "VACUUM hot"
    count=$(sql "$postgres_url" "SELECT n_live_tup + n_dead_tup FROM pg_stat_user_tables
        WHERE relname = 'hot'")
    release_reader
    echo "PostgreSQL keeps $count versions after $((n * rows / steps)) updates, the last at $rate tps."
}

queue() {
    local server url n rate first
    printf '\n%-22s %10s %10s %6s\n' "Queue" rows tps ratio
    for server in tarn postgres; do
        url=${server}_url url=${!url} first=
        sql "$url" "CREATE TABLE queue (id bigserial PRIMARY KEY, payload text);
            INSERT INTO queue (payload) SELECT 'first' FROM generate_series(1, 100)"
        hold_reader "$url" "SELECT count(*), sum(id) FROM queue"
        if [[ $server == tarn ]]; then
            for ((n = 1; n <= steps; n++)); do
                rate=$(step "$url" queue) first=${first:-$rate}
                queue_row "$server" $((n * rows / steps)) "$rate" "$first"
            done
            ! is_below "$rate" "0.8 * $first" || miss "the queue slowed by over a fifth."
        else
            for ((n = 1; n <= steps; n++)); do
                rate=$(tps "$url" --file "$work/queue.sql" --time $((patience / steps)))
                first=${first:-$rate}
                queue_row "$server" "$(sql "$url" "SELECT max(id) - 100 FROM queue")" "$rate" "$first"
            done
        fi
        release_reader
    done
}

queue_row() {
    printf '%-22s %10d %10d %6s\n' "$1" "$2" "$3" "$(ratio "$3" "$4")"
}

start_postgres
for part in "${parts[@]}"; do
    fresh_tarn
    "$part"
done
exit "$status"
