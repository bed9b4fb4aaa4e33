#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "yoke/runtime/cuda/gpus.hpp"
#include "yoke/runtime/mpi/machine_share.hpp"
#include "yoke/runtime/settings.hpp"

namespace yoke::detail {

/// The GPUs that get workers.
struct GpuChoice {
  std::vector<Gpu> usable;
  int visible = 0;
  std::string why_none;               ///< empty if any is usable
  std::vector<std::string> warnings;  ///< about GPUs that were wanted and cannot be used

  /// Keys the link speeds that StarPU measures.
  std::uint64_t fingerprint() const;
};

/// Tries the GPUs that `settings` allow, and no others, since StarPU aborts on one that cannot start. With several
/// ranks, `share` is this one's.
GpuChoice choose_gpus(const Settings& settings, const Portion* share);

}  // namespace yoke::detail
