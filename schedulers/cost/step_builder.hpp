#pragma once

#include <unordered_map>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// What StarPU adds to a link's own latency, in microseconds. A described link's latency includes it.
constexpr double copy_overhead_us = 10;

/// The microseconds from asking for a copy between two memory nodes until a task can use it.
double copy_time(unsigned from_node, unsigned to_node, std::size_t bytes);

/// Turns tasks into the plain data that policies and the simulator read. The runs must outlive the step.
class StepBuilder {
 public:
  void add(const Run& run, const TaskLayout& layout, std::vector<Candidate> candidates);
  Step build() && { return std::move(step_); }

 private:
  Step step_{.purpose = Step::Purpose::evaluation, .transfer_us = copy_time, .grain = Grain::layer};
  std::unordered_map<const Storage*, int> handles_;
};

}  // namespace yoke::detail
