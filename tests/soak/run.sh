#!/usr/bin/env bash
# What `make soak` runs on a `tarn` binary. It needs Linux, and about 10 GB of memory.
set -euo pipefail
TARN=$(realpath "$1")
export TARN
cd "$(dirname "$0")/../.."

.tools/python/bin/python tests/soak/limits.py "$TARN"

# The simulations run inside the test program, which keeps its assertions. All else talks to $TARN.
TARN_FUZZ_ROUNDS=30000 TARN_SEEDS=150 TARN_BATCH_QUERIES=5000 TARN_KILLS=30 \
    cargo test --workspace --test it -- fuzz:: simulation:: faults:: limits:: released:: slt:: \
    lake::crash lake::batch
TARN_SEEDS=20 cargo test --workspace --test it -- every_snapshot_keeps_its_answer
TARN_SEEDS=40 cargo test --workspace --lib -- races::
