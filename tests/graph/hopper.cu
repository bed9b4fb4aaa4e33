#include "graph/hopper.hpp"

namespace yoke::test {
namespace {

__global__ void nothing() {}

}  // namespace

bool runs_hopper_code() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, nothing) == cudaSuccess && attributes.ptxVersion >= 90;
}

}  // namespace yoke::test
