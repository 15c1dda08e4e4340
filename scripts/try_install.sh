#!/usr/bin/env bash
# Installs the last commit into a fresh environment outside the checkout, then trains and predicts there.
#
#   scripts/try_install.sh PYTHON wheel|sdist|git
set -euo pipefail
python=$1 kind=$2
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m venv env
source=git+file://$checkout
if [ "$kind" != git ]; then
  git clone --quiet "$checkout" clone
  "$python" -m venv builder
  builder/bin/pip install --quiet build
  builder/bin/python -m build "--$kind" --outdir dist clone > build.log
  rm -rf clone builder
  source=$(echo dist/*)
fi
env/bin/pip install --quiet "$source"

env/bin/dhgeep info
env/bin/dhgeep train demo --target 'writes/^writes'
env/bin/dhgeep predict model --sources "$checkout/data/authors.txt" --top 1
env/bin/dhgeep report model
