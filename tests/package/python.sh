#!/bin/sh
# python.sh: a source archive, the wheel made from it and a git URL each install into a clean
# environment, and train a layer there. They are built without optimisation, which is quicker.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export SKBUILD_CMAKE_BUILD_TYPE=None PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

# trains ENVIRONMENT PACKAGE
trains() {
    python3 -m venv "$1"
    "$1/bin/python" -m pip install "$2"
    "$1/bin/python" "$root/tests/package/train.py"
}

python3 -m venv tools
tools/bin/python -m pip install build
tools/bin/python -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log && exit 1; }
trains from_sdist dist/*.tar.gz
trains from_wheel dist/*.whl
if [ -e "$root/.git" ]; then
    trains from_git "git+file://$root"
else
    echo 'Skipped the git URL: this tree is not a repository'
fi
