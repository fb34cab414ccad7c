#!/usr/bin/env bash
# Becomes an S3 server on loopback, for the tests and benchmarks, with its data in the folder given.
# Prints its endpoint once it has the bucket `lake`. The keys are `tarn` and `tarn-secret`, and a
# request with none is served too. With --install, only fetches SeaweedFS if it is missing.
set -euo pipefail

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/seaweedfs
weed=$prefix/bin/weed
if [[ ! -x $weed ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "The tests of S3 need micromamba (https://mamba.readthedocs.io) to fetch SeaweedFS." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge 'seaweedfs=4.18' >&2
fi
[[ $1 != --install ]] || exit 0

cd "$1"
cat >keys.json <<'JSON'
{"identities": [
  {"name": "tarn", "credentials": [{"accessKey": "tarn", "secretKey": "tarn-secret"}], "actions": ["Admin"]},
  {"name": "anonymous", "actions": ["Read", "List", "Write"]}
]}
JSON

# These are below the ports that the system hands out, so no client takes one meanwhile.
is_free() { ! (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
until port=$((12000 + SRANDOM % 2000 * 8)) && is_free "$port"; do :; done
flags=() next=$port
for service in master volume filer s3; do
    flags+=("-$service.port=$next" "-$service.port.grpc=$((next + 1))")
    next=$((next + 2))
done

(
    while is_free $((port + 6)); do
        kill -0 $$ 2>/dev/null || exit
        sleep 0.1
    done
    "$weed" shell -master="127.0.0.1:$port.$((port + 1))" <<<'s3.bucket.create -name lake' >shell.log 2>&1
    echo "http://127.0.0.1:$((port + 6))"
) &
exec "$weed" server -dir=. -ip=127.0.0.1 "${flags[@]}" -master.peers=none -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -volume.max=32 -s3 -s3.config=keys.json -s3.port.iceberg=0 \
    -filer.localSocket=filer.sock -s3.localSocket=s3.sock >server.log 2>&1
