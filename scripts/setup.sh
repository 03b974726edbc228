#!/bin/bash
# setup.sh VENV [PACKAGE...]: installs what building and testing need and is missing, and the extra apt packages named.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$1
shift

packages=(g++ cmake ninja-build libssl-dev libfmt-dev nlohmann-json3-dev libcli11-dev libgtest-dev libgmock-dev
          python3-dev python3-venv "$@")
if command -v apt-get >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  if ((${#missing[@]})); then
    echo "Installing with apt: ${missing[*]}"
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
else
  echo "There is no apt here. The build needs this system's equivalents of: ${packages[*]}"
fi

if [[ ! -x $venv/bin/python ]]; then
  echo "Creating $venv"
  python3 -m venv "$venv"
fi
python=$venv/bin/python
if ! cmp -s requirements-dev.txt "$venv/stile-requirements.txt"; then
  echo "Installing into $venv: $(grep -o '^[a-z][a-z_-]*' requirements-dev.txt | uniq | xargs)"
  "$python" -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt
  cp requirements-dev.txt "$venv/stile-requirements.txt"
fi

has_compilers() { [[ -x $1/bin/ptxas ]] && compgen -G "$1/lib*/libnvrtc-builtins.so.13.0" >/dev/null; }
for root in "${STILE_CUDA_HOME:-}" build/cuda "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
  if [[ -n $root ]] && has_compilers "$root"; then exit 0; fi
done
wheels=(nvidia-{cuda-nvrtc,cuda-nvcc,cuda-runtime,cuda-cccl,cuda-crt,nvvm}'==13.0.*' 'nvidia-cuda-nvdisasm==13.*')
echo "There is no CUDA 13.0 toolkit. Installing into $venv: ${wheels[*]}"
"$python" -m pip install --quiet --disable-pip-version-check "${wheels[@]}"
# The library looks for this link beside itself.
mkdir -p build
ln -sfn "$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13" build/cuda
