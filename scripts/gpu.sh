#!/usr/bin/env bash
# Builds for this machine's GPU, runs the GPU tests with and without compute-sanitizer, and prints the benchmark.
#
#   scripts/gpu.sh [WHEELS] [benchmark options]
#
# It needs no network if the folder WHEELS holds whatever Python lacks; docs/gpu.md says how to fill it.
set -euo pipefail
cd "$(dirname "$0")/.."

site=$PWD/build/gpu
export PYTHONPATH=$site PATH=$site/bin:$PATH CUDAARCHS=native
mkdir -p "$site"
if [ -d "${1:-}" ]; then
  # Unpacked, not installed: DGL 1.1.3's small wheel for Python 3.11 also runs on 3.12, which pip would refuse.
  for wheel in "$1"/*.whl; do python -m zipfile -e "$wheel" "$site"; done
  shift
fi
python setup.py --quiet egg_info --egg-base "$site" build_ext --inplace
export PYTHONPATH=$PWD:$site

python -m dhgeep info
python -c 'import dhgeep; dhgeep.DHGEEP(device="cuda")'
python -m pytest -q -k "cuda or test_gpu"
for tool in memcheck racecheck; do
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 timeout 300 compute-sanitizer --tool $tool --error-exitcode 1 \
    --kernel-name kns=dhgeep python -m pytest -q tests/ops -k cuda
done
python scripts/benchmark.py walks training --device cuda --threads 8 "$@"
