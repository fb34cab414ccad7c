# shellcheck shell=bash
# Shared by the TPC-H benchmarks, which set `scale` and `rounds`.
# shellcheck disable=SC2154

# tool PACKAGE VERSION PATH: prints where a program from PyPI is, and installs it if it is missing.
tool() {
    if [[ ! -x .tools/$1/$3 ]]; then
        echo "$1 is missing. Installing it from PyPI into .tools." >&2
        quietly python3 -m pip install --target ".tools/$1" "$1==$2"
        chmod +x ".tools/$1/$3"
    fi
    echo ".tools/$1/$3"
}

generator=$(tool tpchgen-cli '4.*' bin/tpchgen-cli)
tables=(region nation supplier customer part partsupp orders lineitem)

# run URL FLAGS...: runs psql with the scale in a variable.
run() {
    "$pg_bin/psql" -XAtq -v ON_ERROR_STOP=1 -v scale="$scale" "${@:2}" "$1"
}

# load URL SCALE TABLE...
load() {
    for table in "${@:3}"; do
        "$generator" csv --quiet --stdout --scale-factor "$2" --tables "$table" |
            sql "$1" "COPY $table FROM STDIN (FORMAT csv, HEADER)"
    done
}

# keep NAME: files each query's answer and time, from the output of psql.
keep() {
    awk -v to="$work/$1." '/^Time: / { print ++done, $2 >>(to "times"); next }
        { print done + 1, $0 >(to "answers") }'
}

# measure SERVER: runs all the queries in one session.
measure() {
    local url=${1}_url
    run "${!url}" -c '\timing on' -f bench/tpch/queries.sql | keep "$1"
}

# medians NAME: prints each query's number and its median time.
medians() {
    sort -k1,1n -k2,2n "$work/$1.times" | awk -v n="$rounds" '{ v[(NR - 1) % n + 1] = $2 }
        NR % n == 0 { print $1, (v[int((n + 1) / 2)] + v[int(n / 2) + 1]) / 2 }'
}

# mean NAME: prints the geometric mean of those medians.
mean() {
    medians "$1" | awk '{ sum += log($2) } END { print exp(sum / NR) }'
}

# report PEER TITLE
report() {
    printf '\n%-14s %10s %10s %6s\n' "median ms" Tarn "$2" ratio
    paste <(medians tarn) <(medians "$1") | awk '
        function show(name, a, b) { printf "%-14s %10.1f %10.1f %6.2f\n", name, a, b, a / b }
        { show("query " $1, $2, $4); a += $2; b += $4; log_a += log($2); log_b += log($4) }
        END { show("total", a, b); show("geometric mean", exp(log_a / NR), exp(log_b / NR)) }'
}
