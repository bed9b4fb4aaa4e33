# shellcheck shell=bash
# Fetches cudnn-frontend, a library of headers that NVIDIA ships inside a Python wheel.

CUDNN_FRONTEND_VERSION=1.18.0
CUDNN_FRONTEND_HASH=6c023539ca6de99234cf5102c3ec0d6af817f5396fc93028a22ba5b834a35b8a

# Prints the folder of its headers, or YOKE_CUDNN_FRONTEND.
provide_cudnn_frontend() {
  local prefix=$YOKE_SETUP_CACHE/cudnn-frontend-$CUDNN_FRONTEND_VERSION
  if [[ -z ${YOKE_CUDNN_FRONTEND:-} && ! -f $prefix/ready ]]; then
    mkdir -p "$prefix"
    echo "nvidia-cudnn-frontend==$CUDNN_FRONTEND_VERSION --hash=sha256:$CUDNN_FRONTEND_HASH" >"$prefix/wanted"
    # The headers are the same in every wheel, so one hash serves all machines.
    logged "$prefix.log" python3 -m pip download --no-deps --only-binary :all: --python-version 3.12 \
      --platform manylinux_2_28_x86_64 --requirement "$prefix/wanted" --dest "$prefix"
    logged "$prefix.log" python3 -m zipfile --extract "$prefix"/*.whl "$prefix"
    touch "$prefix/ready"
  fi
  echo "${YOKE_CUDNN_FRONTEND:-$prefix/include}"
}
