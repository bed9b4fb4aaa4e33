#pragma once

#include "yoke/runtime/settings.hpp"

namespace yoke::detail {

/// StarPU from `starpu_init` to `starpu_shutdown`, on the cores and GPUs that this process may use. With several ranks
/// those are its share of the machine, and StarPU-MPI runs too.
class StarpuInstance {
 public:
  explicit StarpuInstance(const Settings& settings);
  StarpuInstance(const StarpuInstance&) = delete;
  StarpuInstance& operator=(const StarpuInstance&) = delete;
  ~StarpuInstance();

  /// Whether there is a core for each worker, and none is bound to one.
  bool suits_a_team() const { return suits_a_team_; }
  /// Empty if there is a CUDA worker.
  const std::string& why_no_gpu() const { return why_no_gpu_; }

 private:
  void start_mpi(bool shares_core_with_gpu);

  bool suits_a_team_ = false, is_under_heteroprio_;
  std::string why_no_gpu_;
  int yielding_hook_ = -1;
};

}  // namespace yoke::detail
