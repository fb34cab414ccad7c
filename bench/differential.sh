#!/usr/bin/env bash
# Compares Tarn's answers with PostgreSQL 18's on generated queries. See README.md.
set -euo pipefail

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

options=
if [[ ${1:-} == --batches ]]; then
    options='?options=-c%20tarn.accelerate_min_rows%3D0'
    shift
elif [[ ${1:-} == --spill ]]; then
    options='?options=-c%20tarn.operator_memory%3D0'
    shift
fi

start_tarn
start_postgres
cargo run --quiet --package tarn-differential -- --tarn "$tarn_url$options" \
    --postgres "$postgres_url" "$@"
