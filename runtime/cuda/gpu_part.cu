#include "yoke/runtime/cuda/driver.cuh"
#include "yoke/runtime/cuda/gpu_part.cuh"
#include "yoke/runtime/cuda/gpus.hpp"

#define YOKE_GREEN(name) YOKE_DRIVER_SINCE(12'050, name)

namespace yoke::detail {
namespace {

CUdevResource part_of(int device, int multiprocessors) {
  CUdevResource whole{}, part{};
  check(YOKE_GREEN(cuDeviceGetDevResource)(device, &whole, CU_DEV_RESOURCE_TYPE_SM), "cuDeviceGetDevResource");
  const auto wanted = static_cast<unsigned>(multiprocessors);
  const std::string setting = "YOKE_GPU_SMS=" + std::to_string(wanted);
  if (wanted > whole.sm.smCount)
    throw InputError(setting + " is more than the GPU's " + std::to_string(whole.sm.smCount) + " multiprocessors");
  if (wanted == whole.sm.smCount) return whole;
  // The finer division gives up large clusters of blocks.
  for (const unsigned flags : {0U, unsigned{CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING}}) {
    unsigned parts = 1;
    const CUresult status = YOKE_GREEN(cuDevSmResourceSplitByCount)(&part, &parts, &whole, nullptr, flags, wanted);
    if (status == CUDA_SUCCESS && part.sm.smCount == wanted) return part;
  }
  throw InputError(setting + ": this GPU cannot be divided so; try " +
                   std::to_string(part.sm.smCount > 0 ? part.sm.smCount : whole.sm.smCount));
}

}  // namespace

void require_divisible(int device, int multiprocessors) { part_of(device, multiprocessors); }

GpuPart::GpuPart(int device, int multiprocessors) {
  CUdevResource part = part_of(device, multiprocessors);
  CUdevResourceDesc description = nullptr;
  check(YOKE_GREEN(cuDevResourceGenerateDesc)(&description, &part, 1), "cuDevResourceGenerateDesc");
  CUgreenCtx context = nullptr;
  check(YOKE_GREEN(cuGreenCtxCreate)(&context, description, device, CU_GREEN_CTX_DEFAULT_STREAM), "cuGreenCtxCreate");
  context_.reset(context, YOKE_GREEN(cuGreenCtxDestroy));
}

cudaStream_t GpuPart::new_stream() const {
  cudaStream_t stream = nullptr;
  check(YOKE_GREEN(cuGreenCtxStreamCreate)(&stream, context_.get(), CU_STREAM_NON_BLOCKING, 0),
        "cuGreenCtxStreamCreate");
  return stream;
}

}  // namespace yoke::detail
