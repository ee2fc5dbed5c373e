#!/usr/bin/env bash
# Installs sparsify and runs the quickstart recipe. Arguments go to `sparsify run`.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/environment.sh rtx
sparsify run quickstart "$@"
