#pragma once

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// The GPU for tasks of at least YOKE_THRESHOLD bytes, and the CPU for the others.
class Threshold final : public Policy {
 public:
  /// If the workers are `emulated`, the fastest stands for the GPU.
  Threshold(const std::vector<Worker>& workers, bool emulated);
  int choose(const ReadyTask& task) override;

 private:
  std::size_t least_bytes_ = 1 << 20;
  std::vector<bool> is_gpu_;
};

}  // namespace yoke::detail
