# What the scripts share: they run at the top of the repository, with their tools in .venv-test/.
# They need Python 3.15. Set PYTHON to choose one.
set -eu
cd "$(dirname "$0")/.."
unset PYTHONPATH
work=$PWD/.venv-test
python=$work/bin/python

[ -x "$python" ] || "${PYTHON:-python3}" -m venv "$work"
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }
pip install build

# Both put an sdist into the folder $1, and a wheel made from it: so the wheel is what users get,
# whatever lies in the checkout.
build() { "$python" -m build -qq --outdir "$1"; }
build_pure() { (export AUTOGRAD_CORE_PURE=1 && build "$1"); }
