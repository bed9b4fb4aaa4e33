#include "yoke/codelets/fused_kernels.hpp"

namespace yoke::detail {

constinit const FusedKernel gather_together{"gather_together", nullptr, with_cuda ? run_gathers : nullptr};
constinit const FusedKernel update_together{"update_together", nullptr, with_cuda ? run_updates : nullptr};
constinit const FusedKernel dense_update{"dense_update", run_dense_update, nullptr};
constinit const FusedKernel dense_head{"dense_head", nullptr, with_cuda ? run_dense_head : nullptr};
constinit const FusedKernel dense_network{"dense_network", nullptr, with_cuda ? run_dense_network : nullptr, true};

}  // namespace yoke::detail
