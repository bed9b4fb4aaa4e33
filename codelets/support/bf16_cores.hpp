#pragma once

#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Whether the processor has instructions that multiply bf16.
bool has_bf16_cores(CpuContext& context);
/// Whether the GPU, and the kernels that this build has for it, can multiply bf16. If not, it warns once.
bool has_bf16_cores(CudaContext& context);

}  // namespace yoke::detail
