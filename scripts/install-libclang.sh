#!/usr/bin/env bash
# Installs libclang if it is missing. PostgreSQL's parser, which Tarn uses, needs it to build.
set -euo pipefail
shopt -s nullglob

# On macOS it comes with the C compiler.
[[ -n ${LIBCLANG_PATH:-} || $(uname) == Darwin ]] && exit 0
found=(/usr/{,local/}lib{,64}/{,*/,llvm*/lib/}libclang{,-[0-9]*}.so*)
((${#found[@]} > 0)) && exit 0

as_root() {
    echo "libclang is missing. Running: $*" >&2
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

if command -v apt-get >/dev/null; then
    as_root apt-get update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y libclang-dev
elif command -v dnf >/dev/null; then
    as_root dnf install -y clang-devel
elif command -v zypper >/dev/null; then
    as_root zypper --non-interactive install clang-devel
elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm clang
elif command -v apk >/dev/null; then
    as_root apk add clang-dev
else
    echo "libclang is missing. Install it, or set LIBCLANG_PATH to the folder that holds it." >&2
    exit 1
fi
