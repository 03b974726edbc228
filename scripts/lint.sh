#!/bin/bash
# lint.sh PYTHON JOBS: runs every linter over the files that git does not ignore. It needs a configured build/.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
jobs=$2

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format"
files '*.cpp' '*.hpp' '*.h' '*.c' '*.cu' '*.cuh' | xargs -0 clang-format-14 --dry-run --Werror

echo "ruff"
"$python" -m ruff check --quiet
"$python" -m ruff format --check --quiet

# The built package holds the sources and the extension's generated stubs.
echo "mypy"
"$python" -m mypy build/python/stile

tidy() { xargs -0 -r -P "$jobs" -I{} clang-tidy-22 --quiet {} "$@" 2> >(grep -v 'warnings\? generated' >&2); }

echo "clang-tidy, device code"
files 'include/stile/device/*' 'include/stile/kernels/*' |
  tidy -- -x cuda --cuda-host-only -nocudainc -nocudalib -std=c++20 -I"$PWD/include" -include scripts/clang_cuda.hpp

echo "clang-tidy, host code"
# clang cannot read GCC's precompiled headers, and each file must compile alone.
cmake --preset release -B build/lint -DPython_EXECUTABLE="$python" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
  -DCMAKE_UNITY_BUILD=OFF >/dev/null
files '*.cpp' | tidy -p build/lint
# The mocks are written against the toolkit's headers, which NVIDIA's compiler wheels lack.
cuda=${CUDA_HOME:-/usr/local/cuda}/include
if [[ -e $cuda/cudnn.h ]]; then c_files='*.c'; else c_files='tests/c_api/*.c'; fi
files "$c_files" | tidy -- -Iinclude -isystem "$cuda"
