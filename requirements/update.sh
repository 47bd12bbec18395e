#!/usr/bin/env bash
# Pins again what pyproject.toml and lint.in ask for, on every supported Python. Needs uv; `--upgrade` moves the pins on.
set -euo pipefail
cd "$(dirname "$0")"
compile=(uv pip compile --quiet --universal --python-version 3.10 --no-annotate
    --custom-compile-command "bash requirements/update.sh" "$@")
"${compile[@]}" ../pyproject.toml --extra atari --extra unity --extra test \
    --constraints cpu.txt --no-emit-package paddlepaddle --output-file common.txt
"${compile[@]}" lint.in --constraints common.txt --output-file lint.txt
