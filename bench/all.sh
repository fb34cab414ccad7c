#!/usr/bin/env bash
# Prints the table of docs/performance.md, and draws its chart. See README.md.
set -euo pipefail

# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

export TARN RESULTS
bench/pgbench.sh >/dev/null
bench/lake.sh >/dev/null
show_results
mkdir -p target
awk -F '\t' -f bench/chart.awk "$RESULTS" >target/performance.svg
echo "The chart is in target/performance.svg." >&2
