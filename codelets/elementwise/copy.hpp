#pragma once

#include <cstdint>

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// y = x. Another CUDA body may call this one with an `x` in pageable host memory, and free that at once.
struct CopyBytes {
  static constexpr auto name = "copy_bytes";
  static void cpu(CpuContext&, In<std::uint8_t> x, Out<std::uint8_t> y);
  static void cuda(CudaContext&, In<std::uint8_t> x, Out<std::uint8_t> y);
};

}  // namespace yoke::detail
