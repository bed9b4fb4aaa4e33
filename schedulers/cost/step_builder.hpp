#pragma once

#include <unordered_map>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Turns tasks into the plain data that policies and the simulator read. The runs must outlive the step.
class StepBuilder {
 public:
  void add(const Run& run, const TaskLayout& layout, std::vector<Candidate> candidates);
  Step build() && { return std::move(step_); }

 private:
  Step step_{.purpose = Step::Purpose::evaluation, .transfer_us = Engine::transfer_time, .grain = Grain::layer};
  std::unordered_map<const Storage*, int> handles_;
};

}  // namespace yoke::detail
