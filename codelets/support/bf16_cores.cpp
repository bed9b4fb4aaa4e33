#include "yoke/codelets/support/bf16_cores.hpp"

#include <oneapi/dnnl/dnnl.h>

namespace yoke::detail {

bool has_bf16_cores(CpuContext&) {
  static const bool has_them =
      (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_bf16) == dnnl_cpu_isa_avx512_core_bf16;
  return has_them;
}

}  // namespace yoke::detail
