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

wanted=$(cat tests/clients/{requirements.txt,package.json})
if [[ $wanted != "$(cat .tools/clients 2>/dev/null)" || ! -d tests/clients/node_modules ]]; then
    python3 -m venv --clear .tools/python
    .tools/python/bin/pip install --quiet --disable-pip-version-check -r tests/clients/requirements.txt
    npm install --prefix tests/clients --silent --no-audit --no-fund
    echo "$wanted" >.tools/clients
fi
