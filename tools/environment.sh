# Sourced from the repository's root: makes .venv, installs sparsify there with the extras in $1, and activates it.
python="${PYTHON:-python3}"
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "sparsify needs Python 3.11 or later. Set PYTHON to one." >&2
  exit 2
fi
[ -x .venv/bin/pip ] || "$python" -m venv .venv
source .venv/bin/activate
unset PYTHONDONTWRITEBYTECODE # with --no-compile below, every process would compile torch again
stamp=".venv/installed-$1"
recipe="$(cat pyproject.toml plugins/CMakeLists.txt plugins/{common,cpu,cuda,linear}/* | cksum)"
if [ ! -f "$stamp" ] || [ "$(cat "$stamp")" != "$recipe" ]; then
  echo "Installing into .venv; the first time takes a few minutes ..." >&2
  # --no-compile leaves the byte code to the first import; most files are never imported.
  # The release that the tests and the benchmarks ran on.
  python -m pip install --quiet --no-compile torch==2.13.0
  python -m pip install --quiet --no-compile --editable ".[$1]"
  echo "$recipe" > "$stamp"
fi
