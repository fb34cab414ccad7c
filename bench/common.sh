# shellcheck shell=bash
# Shared by the benchmarks: builds Tarn, starts servers in a temporary folder, and cleans up.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export LC_ALL=C
pg_bin=$(scripts/postgres-bin.sh --install)
if [[ -z ${TARN:-} ]]; then
    make build >&2
    TARN=${CARGO_TARGET_DIR:-target}/release/tarn
fi

# /tmp is often kept in memory, where a sync costs nothing.
work=$(mktemp -d "${BENCH_DIR:-/var/tmp}/tarn-bench.XXXXXX")
tarn_pid='' helpers=()
: "${RESULTS:=$work/results}"

clean_up() {
    stop_tarn || true
    ((${#helpers[@]} == 0)) || kill -9 "${helpers[@]}" || true
    if [[ -f $work/postgres/data/postmaster.pid ]]; then
        stop_postgres immediate
    fi
    rm -rf "$work"
}
trap clean_up EXIT

fail() {
    echo "$*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$work/output" 2>&1 || fail "$* failed: $(cat "$work/output")"
}

# Serves $work/tarn with the flags given, and sets tarn_pid and tarn_url.
start_tarn() {
    : >"$work/tarn.log"
    "$TARN" serve --data "$work/tarn" --port 0 "$@" >>"$work/tarn.log" 2>&1 &
    tarn_pid=$!
    until tarn_url=$(grep -o 'postgresql://.*' "$work/tarn.log"); do
        kill -0 "$tarn_pid" 2>/dev/null || fail "Tarn did not start: $(cat "$work/tarn.log")"
        sleep 0.01
    done
}

stop_tarn() {
    local pid=$tarn_pid
    tarn_pid=
    [[ -z $pid ]] || { kill "$pid" && wait "$pid"; }
}

kill_tarn() {
    kill -9 "$tarn_pid"
    wait "$tarn_pid" 2>/dev/null || true
    sleep 1
}

# Prints the most memory that Tarn has had resident.
peak_mb() {
    awk '$1 == "VmHWM:" { print int($2 / 1024) }' "/proc/$tarn_pid/status"
}

# Runs a command in PostgreSQL's folder. PostgreSQL refuses to run as root.
as_postgres() (
    cd "$work/postgres" || exit
    if ((EUID == 0)); then runuser -u nobody -- "$@"; else "$@"; fi
)

# Starts PostgreSQL with any further options, and sets postgres_url.
start_postgres() {
    local port=${PG_PORT:-54318} deadline=$((SECONDS + 120))
    if [[ ! -d $work/postgres ]]; then
        mkdir "$work/postgres"
        if ((EUID == 0)); then
            chmod a+x "$work"
            chown nobody "$work/postgres"
        fi
        quietly as_postgres "$pg_bin/initdb" --pgdata data --username postgres --auth trust \
            --encoding UTF8 --locale C --locale-provider builtin --builtin-locale C.UTF-8
    fi
    quietly as_postgres "$pg_bin/pg_ctl" --pgdata data --log log --no-wait start --options \
        "-p $port -h 127.0.0.1 -k '' -c shared_buffers=1GB -c max_wal_size=4GB $*"
    # pg_ctl's own wait would add up to a tenth of a second.
    until grep -qs '^ready' "$work/postgres/data/postmaster.pid"; do
        ((SECONDS < deadline)) || fail "PostgreSQL did not start: $(cat "$work/postgres/log")"
        sleep 0.01
    done
    postgres_url=postgresql://postgres@127.0.0.1:$port/postgres
}

stop_postgres() {
    as_postgres "$pg_bin/pg_ctl" --pgdata data --mode "${1:-fast}" --silent stop
}

kill_postgres() {
    local pid
    read -r pid <"$work/postgres/data/postmaster.pid"
    kill -STOP "$pid"
    # shellcheck disable=SC2046
    kill -9 $(pgrep -P "$pid") "$pid"
    sleep 1
    rm "$work/postgres/data/postmaster.pid"
}

# sql URL STATEMENT
sql() {
    "$pg_bin/psql" -XAtq -v ON_ERROR_STOP=1 -c "$2" "$1"
}

# tps URL FLAGS...: runs pgbench with 8 clients and prints its transactions a second.
tps() {
    quietly "$pg_bin/pgbench" --no-vacuum --protocol prepared --client 8 --jobs 2 "${@:2}" "$1"
    awk '$1 == "tps" { printf "%.0f\n", $3 }' "$work/output"
}

# median FILE: of one number a line.
median() {
    sort -n "$1" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# check_sums URL: each transaction adds the same amount to all four tables.
check_sums() {
    local sums
    sums=$(sql "$1" "SELECT (SELECT sum(abalance) FROM pgbench_accounts),
        (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(bbalance) FROM pgbench_branches),
        (SELECT sum(delta) FROM pgbench_history)")
    local first=${sums%%|*}
    [[ $sums == "$first|$first|$first|$first" ]] || fail "The sums at $1 disagree: $sums"
}

# result WORK PEER UNIT TARN'S PEER'S: files two figures, and how many times as fast Tarn is.
result() {
    printf '%s\t' "$@" | awk -F '\t' '{ print $0 ($3 == "tps" ? $4 / $5 : $5 / $4) }' >>"$RESULTS"
}

show_results() {
    echo "| Work | Peer | Tarn | The peer | Speed ratio |"
    echo "|---|---|--:|--:|--:|"
    awk -F '\t' 'function show(n) { return sprintf(n >= 100 ? "%.0f %s" : "%.3g %s", n, $3) }
        { printf "| %s | %s | %s | %s | %.2f |\n", $1, $2, show($4), show($5), $6 }' "$RESULTS"
}
