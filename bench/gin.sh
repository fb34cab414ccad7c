#!/usr/bin/env bash
# Compares searches through GIN indexes with PostgreSQL 18's. See README.md.
set -euo pipefail

rows=1000000 rounds=5
while (($# > 0)); do
    case $1 in
    --rows) rows=${2:?} && shift ;;
    --rounds) rounds=${2:?} && shift ;;
    *) echo "usage: $0 [--rows N] [--rounds N]" >&2 && exit 2 ;;
    esac
    shift
done

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

# Word number N, of 4 to 8 letters. The rows and the queries both make their words by it.
word() {
    echo "translate(substr(md5(($1)::text), 1, 4 + ($1)::integer % 5), '0123456789', 'iouhlmnrst')"
}

# A number below 50,000 for one place of a row. Its frequency falls as 1/n, as that of words does.
skewed() {
    echo "floor(power(50000, abs(hashtext(n || ' $1')::bigint) / 2147483649.0::float8))::integer"
}

data="SELECT n,
        ARRAY[$(skewed a), $(skewed b), $(skewed c)],
        jsonb_build_object('kind', n % 10, 'owner', jsonb_build_object('name', $(word "$(skewed d)"))),
        title, to_tsvector('simple', title)
    FROM (SELECT n, concat_ws(' ', $(word w), $(word x), $(word y), $(word z)) AS title
        FROM (SELECT n, $(skewed e) AS w, $(skewed f) AS x, $(skewed g) AS y, $(skewed h) AS z
            FROM generate_series(1, $rows) n) numbers) titles"

# Each is a name and a condition, in which # stands for a number, and WORD and COMMON for words.
searches=(
    "array @>;tags @> ARRAY[#]"
    "jsonb @>;doc @> '{\"kind\": 3, \"owner\": {\"name\": \"WORD\"}}'"
    "@@, one word;words @@ 'WORD'::tsquery"
    "@@, and a common word;words @@ 'WORD & COMMON'::tsquery"
    "LIKE '%word%';title LIKE '%WORD%'"
)

start_tarn --memory 2GB
start_postgres
sql "$postgres_url" "CREATE TABLE posts (id integer, tags integer[], doc jsonb, title text, words tsvector);
    INSERT INTO posts $data"
sql "$tarn_url" "CREATE TABLE posts (id integer, tags integer[], doc jsonb, title text, words tsvector)"
sql "$postgres_url" "COPY posts TO STDOUT" | sql "$tarn_url" "COPY posts FROM STDIN"
for server in tarn postgres; do
    url=${server}_url started=$SECONDS
    sql "${!url}" "CREATE EXTENSION pg_trgm"
    for key in tags "doc jsonb_path_ops" words "title gin_trgm_ops"; do
        sql "${!url}" "CREATE INDEX ON posts USING gin ($key)"
    done
    size=$(sql "${!url}" "SELECT pg_size_pretty(pg_indexes_size('posts'))")
    echo "The indexes of $server took $((SECONDS - started)) s, and $size."
    sql "${!url}" "VACUUM ANALYZE"
    sql "${!url}" CHECKPOINT
done

# The sought words are from the 100th most common to the 20,000th.
sql "$postgres_url" "SELECT n, $(word n), $(word 2)
    FROM (SELECT floor(100 * power(200, i / 199.0))::integer AS n FROM generate_series(0, 199) i) ranks" >"$work/words"

for search in "${searches[@]}"; do
    for wanted in "count(*)" "sum(id)"; do
        while IFS='|' read -r number sought common; do
            condition=${search#*;}
            condition=${condition/\#/$number} condition=${condition/WORD/$sought}
            echo "SELECT $wanted FROM posts WHERE ${condition/COMMON/$common};"
        done <"$work/words" >"$work/queries.sql"
        rm -f "$work"/*.times
        # Round 0 only warms the caches.
        for ((round = 0; round <= rounds; round++)); do
            if ((round % 2)); then order=(tarn postgres); else order=(postgres tarn); fi
            for server in "${order[@]}"; do
                url=${server}_url started=${EPOCHREALTIME/./}
                "$pg_bin/psql" -XAtq -v ON_ERROR_STOP=1 -f "$work/queries.sql" "${!url}" >"$work/$server.answers"
                ((round == 0)) || echo $(((${EPOCHREALTIME/./} - started) / 1000)) >>"$work/$server.times"
            done
            cmp -s "$work/tarn.answers" "$work/postgres.answers" || fail "The answers to ${search%;*} differ."
        done
        result "${search%;*}: $wanted" "PostgreSQL 18" ms "$(median "$work/tarn.times")" "$(median "$work/postgres.times")"
    done
done

show_results
awk -F '\t' '$4 > 1.5 * $5 { exit 1 }' "$RESULTS" || fail "A search took over 1.5 times PostgreSQL's time."
