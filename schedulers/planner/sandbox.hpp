#pragma once

#include <map>

#include "yoke/runtime/execution.hpp"

namespace yoke::detail {

/// Runs steps only to time them. They work on copies of whatever they write, so weights and counters stay as they are.
class Sandbox {
 public:
  explicit Sandbox(const Runtime& runtime) : execution_(runtime.engine(), runtime.devices(), "calibration") {}

  Program compile(std::vector<Run> runs, bool in_team);
  /// Does a program's one-off work, such as making primitives and workspaces. Returns the microseconds of one warm
  /// step.
  double warm_up(Program& program);
  /// The microseconds per step of a warm program: the best of three rounds that together last about `duration`.
  double time_steps(const Program& program, double duration);
  /// The least microseconds that each call of a warm program took in `rounds` runs.
  std::vector<double> time_calls(const Program& program, int rounds);
  /// Runs exactly these steps, and returns the microseconds for each.
  double run(const Program& program, int steps);

 private:
  Execution execution_;
  std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>> copies_;
};

}  // namespace yoke::detail
