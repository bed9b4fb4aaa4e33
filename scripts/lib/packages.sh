# shellcheck shell=bash
# The Debian and Ubuntu packages that Yoke needs, and the Python tools for working on it.

BUILD_PACKAGES=(
  ca-certificates cmake curl g++ make patch pkg-config xz-utils
  libdnnl-dev libfmt-dev libfxt-dev libhwloc-dev libopenblas-openmp-dev nlohmann-json3-dev zlib1g-dev
  libarchive-dev libcli11-dev libfast-float-dev libisal-dev libjpeg-dev libleptonica-dev liblzma-dev libpng-dev
  libutf8proc-dev
)
DEVELOPMENT_PACKAGES=(ccache ninja-build libgmock-dev libgtest-dev librapidcheck-dev dataset-fashion-mnist)
MPI_PACKAGES=(libopenmpi-dev openmpi-bin)
SIMGRID_PACKAGES=(libsimgrid-dev)
# From version 22 on clang-tidy skips the system headers, which makes it three times faster.
LINT_PACKAGES=(clang-format-19 clang-tidy-22 libomp-22-dev python3-venv shellcheck)
FUZZ_PACKAGES=(clang-22 libclang-rt-22-dev libomp-22-dev)
THREAD_PACKAGES=(libomp-22-dev)
BROWSER_PACKAGES=(chromium fonts-dejavu-core) # large, and Ubuntu has Chromium only as a snap
LINT_WHEELS=(mypy==1.13.0 ruff==0.8.4 numpy==2.1.3)
PYTHON_PACKAGES=(python3-dev python3-venv)
PYTORCH_VERSION=2.13
PYTORCH_WHEELS=(jax nanobind==3.1.0 pillow==12.3.0 pytest==8.4.2 safetensors scikit-learn timm==1.0.32
  transformers==5.17.0)
export BUILD_PACKAGES DEVELOPMENT_PACKAGES MPI_PACKAGES LINT_PACKAGES FUZZ_PACKAGES THREAD_PACKAGES BROWSER_PACKAGES
export PYTHON_PACKAGES SIMGRID_PACKAGES

# install_packages MAY_INSTALL PACKAGE...
install_packages() {
  local may_install=$1 missing=() package
  shift
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu; assuming that the equivalents of these are installed: $*"
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [[ $may_install == yes ]] || die "these packages are missing: ${missing[*]}"

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "no sudo here; ask an administrator to install: ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing with ${apt[0]/env/apt-get}: ${missing[*]}"
  : >"$YOKE_SETUP_CACHE/apt.log"
  logged "$YOKE_SETUP_CACHE/apt.log" "${apt[@]}" update
  logged "$YOKE_SETUP_CACHE/apt.log" "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

install_python_linters() {
  local venv=$YOKE_SETUP_CACHE/lint
  [[ -f $venv/wheels && $(<"$venv/wheels") == "${LINT_WHEELS[*]}" ]] && return
  say "installing in $venv: ${LINT_WHEELS[*]}"
  logged "$YOKE_SETUP_CACHE/lint.log" python3 -m venv --clear "$venv"
  logged "$YOKE_SETUP_CACHE/lint.log" "$venv/bin/pip" install "${LINT_WHEELS[@]}"
  echo "${LINT_WHEELS[*]}" >"$venv/wheels"
}

# PyTorch tests the Python package and makes the C++ tests' fixtures. With JAX it is also the benchmarks' peer.
install_pytorch() {
  local prefix=$YOKE_SETUP_CACHE/pytorch log=$YOKE_SETUP_CACHE/pytorch.log
  [[ -f $prefix/ready && $(<"$prefix/ready") == "$PYTORCH_VERSION ${PYTORCH_WHEELS[*]}" ]] && return
  say "installing PyTorch in $prefix"
  rm -rf "$prefix"
  if command -v micromamba >/dev/null; then # whose PyTorch comes without gigabytes of CUDA libraries
    logged "$log" micromamba create -y -p "$prefix" -c conda-forge python=3.12 pip "pytorch-cpu=$PYTORCH_VERSION" 'torchvision=*=cpu*'
  else
    logged "$log" python3 -m venv "$prefix"
    logged "$log" "$prefix/bin/pip" install "torch==$PYTORCH_VERSION.*" torchvision
  fi
  logged "$log" "$prefix/bin/python" -m pip install "${PYTORCH_WHEELS[@]}"
  echo "$PYTORCH_VERSION ${PYTORCH_WHEELS[*]}" >"$prefix/ready"
}
