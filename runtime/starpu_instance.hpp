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

  /// Whether there is a core for each worker, and none is bound to one.
  bool suits_a_team() const { return suits_a_team_; }

 private:
  bool suits_a_team_ = false;
};

}  // namespace yoke::detail
