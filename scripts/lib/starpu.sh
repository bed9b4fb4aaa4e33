# shellcheck shell=bash
# Fetches, verifies, patches and builds StarPU, once for each set of options.

STARPU_VERSION=1.4.10
# Debian's repack and the makers' tarball differ, and either will do.
STARPU_HASHES=(
  6b3bb9ec0d79f937882148b2da09ae6cb0ad4d1e83a104be45723dd70eba99c3
  8f35f59c337ba109e5ef5fb4f6331b4845d524921e184fcc89f2ecac60faaf03
)
# The limits are explicit because they otherwise come from the machine that builds.
STARPU_OPTIONS=(
  --enable-maxcpus=256 --enable-maxbuffers=16 --enable-maxnumanodes=8 --enable-blas-lib=none --enable-fxt
  --disable-opencl --disable-hip --disable-fortran --disable-starpufft --disable-socl
  --disable-starpupy --disable-mlr --disable-static --disable-full-gdb-information
  --disable-build-doc --disable-build-tests --disable-build-examples
)

STARPU_PATCHES=("$YOKE_ROOT"/scripts/patches/*.patch)

is_starpu_tarball() {
  [[ -f $1 && " ${STARPU_HASHES[*]} " == *" $(sha256sum <"$1" | cut -d' ' -f1) "* ]]
}

starpu_urls() {
  local mirror
  if command -v apt-get >/dev/null; then
    # shellcheck disable=SC2016 # apt expands the field, not the shell
    for mirror in $(apt-get indextargets --format '$(REPO_URI)' | grep '^http' | sort -u); do
      echo "${mirror%/}/pool/main/s/starpu/starpu_$STARPU_VERSION+dfsg.orig.tar.gz"
    done
  fi
  echo "https://files.inria.fr/starpu/starpu-$STARPU_VERSION/starpu-$STARPU_VERSION.tar.gz"
}

# Prints the path of a verified tarball.
fetch_starpu() {
  if [[ -n ${YOKE_STARPU_TARBALL:-} ]]; then
    is_starpu_tarball "$YOKE_STARPU_TARBALL" ||
      die "YOKE_STARPU_TARBALL=$YOKE_STARPU_TARBALL is missing or is not the source of StarPU $STARPU_VERSION (wrong SHA-256)"
    echo "$YOKE_STARPU_TARBALL"
    return
  fi
  local tarball=$YOKE_SETUP_CACHE/starpu-$STARPU_VERSION.tar.gz url
  for url in $(starpu_urls); do
    is_starpu_tarball "$tarball" && break
    curl -fsL --connect-timeout 20 --retry 2 -o "$tarball" "$url" || true
  done
  is_starpu_tarball "$tarball" ||
    die "could not download StarPU $STARPU_VERSION; fetch its source elsewhere and name it in YOKE_STARPU_TARBALL"
  echo "$tarball"
}

# build_starpu PREFIX OPTION...
build_starpu() {
  local prefix=$1 work=$1.build log=$1.log tarball patch
  shift
  tarball=$(fetch_starpu)
  say "building StarPU $STARPU_VERSION in $prefix (once; about two minutes)"
  rm -rf "$prefix" "$work" "$log"
  mkdir -p "$work"
  tar -xf "$tarball" -C "$work" --strip-components=1
  (
    cd "$work" || exit
    for patch in "${STARPU_PATCHES[@]}"; do logged "$log" patch -p1 -i "$patch"; done
    logged "$log" ./configure --prefix="$prefix" "$@"
    logged "$log" make -j"$(nproc)" install
    cp COPYING.LGPL "$prefix" # for the packages that carry this build
  ) >&2
  rm -rf "$work"
  touch "$prefix/ready"
}

# cached_starpu TOOLKIT OPTION...: prints the prefix of such a build, making it if need be.
cached_starpu() {
  local toolkit=$1 key prefix
  shift
  key=$(cat <(echo "$* $toolkit") "${STARPU_PATCHES[@]}" | sha256sum | cut -c1-12)
  prefix=$YOKE_SETUP_CACHE/starpu-$STARPU_VERSION-$key
  [[ -f $prefix/ready ]] || build_starpu "$prefix" "$@"
  echo "$prefix"
}

# provide_starpu CUDA MPI: prints the prefix of Yoke's StarPU, building it if need be, or YOKE_STARPU.
# CUDA is the toolkit's folder (empty for none) and MPI is yes or no.
provide_starpu() {
  local cuda=$1 mpi=$2 options=("${STARPU_OPTIONS[@]}") toolkit=none
  if [[ -n ${YOKE_STARPU:-} ]]; then
    realpath -e "$YOKE_STARPU" 2>/dev/null || die "YOKE_STARPU=$YOKE_STARPU does not exist"
    return
  fi
  if [[ -n $cuda ]]; then
    options+=(--with-cuda-dir="$cuda" --enable-maxcudadev=8)
    toolkit=$("$cuda/bin/nvcc" --version)
    # A toolkit that no package manager installed is unknown to the dynamic loader.
    local -x LDFLAGS="${LDFLAGS:-} -Wl,-rpath,$cuda/lib64"
  else
    options+=(--disable-cuda)
  fi
  if [[ $mpi == yes ]]; then options+=(--enable-mpi); else options+=(--disable-mpi); fi
  cached_starpu "$toolkit" "${options[@]}"
}

# Prints the prefix of a StarPU that runs in SimGrid's virtual time. It is static, so that it can share a process with the other.
provide_simgrid_starpu() {
  local STARPU_PATCHES=("${STARPU_PATCHES[@]}" "$YOKE_ROOT"/scripts/patches/simgrid/*.patch)
  cached_starpu none "${STARPU_OPTIONS[@]}" --enable-simgrid --enable-maxcudadev=8 --disable-mpi --disable-fxt \
    --enable-static --disable-shared --with-pic
}
