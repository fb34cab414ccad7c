#!/usr/bin/env bash
# Compares Tarn's answers with PostgreSQL 18's on generated queries. See README.md.
set -euo pipefail

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

start_tarn
start_postgres
cargo run --quiet --package tarn-differential -- --tarn "$tarn_url" --postgres "$postgres_url" "$@"
