#pragma once

#include "yoke/runtime/settings.hpp"

namespace yoke::detail {

/// StarPU from `starpu_init` to `starpu_shutdown`, on the cores that this process may use.
class StarpuInstance {
 public:
  explicit StarpuInstance(const Settings& settings);
  StarpuInstance(const StarpuInstance&) = delete;
  StarpuInstance& operator=(const StarpuInstance&) = delete;
  ~StarpuInstance();

  /// Whether each worker has a core to itself.
  bool has_core_per_worker() const { return has_core_per_worker_; }

 private:
  bool has_core_per_worker_ = false;
};

}  // namespace yoke::detail
