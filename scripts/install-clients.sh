#!/usr/bin/env bash
# Installs the drivers and linters that tests/clients lists, unless they are there already.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.tools/runtimes/bin

for program in python3 npm; do
    if ! command -v $program >/dev/null; then
        if ! command -v micromamba >/dev/null; then
            echo "The tests of clients need Python 3.11 and Node.js 20, or later ones, or micromamba." >&2
            exit 1
        fi
        micromamba create --yes --quiet --prefix "$PWD/.tools/runtimes" --channel conda-forge \
            python=3.12 nodejs=22
        break
    fi
done

wanted=$(cat tests/clients/{requirements*.txt,package.json})
if [[ $wanted != "$(cat .tools/clients 2>/dev/null)" || ! -d tests/clients/node_modules ]]; then
    python3 -m venv --clear .tools/python
    .tools/python/bin/pip install --quiet --disable-pip-version-check -r tests/clients/requirements.txt
    # dbt pins libraries that mypy needs in later versions.
    python3 -m venv --clear .tools/dbt
    .tools/dbt/bin/pip install --quiet --disable-pip-version-check -r tests/clients/requirements-dbt.txt
    npm install --prefix tests/clients --silent --no-audit --no-fund
    echo "$wanted" >.tools/clients
fi

# ActiveRecord, pgjdbc and postgres_exporter come from Debian. Without apt their tests are skipped.
if command -v apt-get >/dev/null && [[ ! -d .tools/debian ]]; then
    as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
    packages=(ruby-activerecord ruby-pg libpostgresql-jdbc-java)
    command -v javac >/dev/null || packages+=(default-jdk-headless)
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}" >/dev/null
    # The exporter is only unpacked, since installing it would start a service.
    download=$(mktemp -d)
    (cd "$download" && apt-get download -qq prometheus-postgres-exporter 2>/dev/null)
    dpkg-deb --extract "$download"/*.deb .tools/debian
    rm -r "$download"
fi
