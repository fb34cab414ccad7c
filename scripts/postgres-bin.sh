#!/usr/bin/env bash
# Prints the folder that holds PostgreSQL 18's programs, which the tests and benchmarks use.
# With --install, fetches them if the system has none: into .tools, or for root into /opt.
set -euo pipefail

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/postgresql
# PostgreSQL refuses to run as root, and the user who runs it instead may not reach this checkout.
if ((EUID == 0)); then
    prefix=/opt/postgresql-18
    umask 022
fi

is_postgres_18() {
    [[ -x $1/psql && -x $1/pgbench && $("$1/postgres" --version 2>/dev/null) == *") 18"* ]]
}

if [[ -n ${PG_BIN:-} ]]; then
    if ! is_postgres_18 "$PG_BIN"; then
        echo "PG_BIN is $PG_BIN, which lacks PostgreSQL 18's postgres, psql or pgbench." >&2
        exit 1
    fi
    echo "$PG_BIN"
    exit
fi

IFS=: read -ra on_path <<<"$PATH"
for folder in "${on_path[@]}" "$prefix/bin" /usr/lib/postgresql/18/bin /usr/pgsql-18/bin \
    /usr/local/pgsql/bin /{opt/homebrew,usr/local}/opt/postgresql@18/bin /opt/{pg,postgres}*/bin; do
    if is_postgres_18 "$folder"; then
        echo "$folder"
        exit
    fi
done

if [[ ${1:-} == --install ]] && command -v micromamba >/dev/null; then
    echo "PostgreSQL 18 is missing. Installing it from conda-forge into $prefix." >&2
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge 'postgresql=18' >&2
    echo "$prefix/bin"
    exit
fi

cat >&2 <<'MESSAGE'
PostgreSQL 18 was not found. Do one of these:
  - install it (https://www.postgresql.org/download/);
  - set PG_BIN to the folder that holds its programs;
  - install micromamba (https://mamba.readthedocs.io), and `make test` fetches it.
MESSAGE
exit 1
