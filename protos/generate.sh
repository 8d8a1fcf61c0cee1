#!/bin/sh
# Regenerates the committed stubs. Usage: protos/generate.sh [OUTPUT_DIR]
set -eu
repo=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$repo/service}
PATH=$repo/.venv/bin:$PATH
mkdir -p "$out"
python -m grpc_tools.protoc -I "$repo/protos" \
    --python_out="$out" --grpc_python_out="$out" --mypy_out="quiet:$out" --mypy_grpc_out="quiet:$out" \
    "$repo"/protos/replaybox/v1/*.proto
