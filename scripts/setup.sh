#!/bin/sh
# Build .venv/, or bring it up to date. Only Python is required: R and CRAN may be out of reach.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/.venv
wanted=$(cat environment.yml pyproject.toml rbridge/wrappers/__init__.py | cksum)

is_current() { [ "$(cat "$prefix/$1" 2>/dev/null)" = "$wanted" ]; }

with_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    [ ! -f "$prefix/pyvenv.cfg" ] || return 1
    echo "Installing Python, R and their libraries from conda-forge into .venv/"
    action=create
    [ ! -d "$prefix/conda-meta" ] || action=install
    # Given as a list, the packages install alike under all three tools.
    sed -n '/^dependencies:/,$s/^ *- *\([^ #]*\).*/\1/p' environment.yml |
        xargs "$conda" "$action" --yes --quiet --prefix "$prefix" --override-channels -c conda-forge &&
        "$prefix/bin/python" -m pip install --quiet --root-user-action=ignore \
            --no-deps --no-build-isolation --editable .
}

with_pip() {
    echo "Installing the Python libraries with pip into .venv/"
    [ -x "$prefix/bin/python" ] || "${PYTHON:-python3}" -m venv "$prefix"
    "$prefix/bin/python" -m pip install --quiet --editable '.[dev]'
    "$prefix/bin/python" -m pip install --quiet --editable '.[r]' ||
        echo "rpy2 could not be installed; it needs R."
}

if ! is_current .python-ready; then
    with_conda || with_pip
    echo "$wanted" >"$prefix/.python-ready"
fi

if ! is_current .r-ready; then
    if "$prefix/bin/causal-parity" install-r; then
        echo "$wanted" >"$prefix/.r-ready"
    else
        echo "R's recorded results will stand in for what is missing."
    fi
fi
