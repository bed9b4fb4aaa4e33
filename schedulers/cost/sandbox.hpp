#pragma once

#include <map>
#include <set>

#include "yoke/runtime/execution.hpp"

namespace yoke::detail {

/// Runs calls only to time them. A persistent tensor that they write is replaced by a stand-in, so weights, optimiser
/// state and counters are neither changed nor copied. The stand-ins have a fixed allowance, whatever the model's size.
class Sandbox {
 public:
  static constexpr std::size_t allowance = 64 << 20;

  explicit Sandbox(const Runtime& runtime)
      : engine_(runtime.engine()), execution_(engine_, runtime.devices(), "calibration") {}

  /// Whether the allowance would cover all the stand-ins of a step.
  static bool can_hold(std::span<const Run> runs);
  /// Makes the stand-ins for a call, unless they exceed what is left of the allowance.
  bool make_room_for(const Call& call);
  /// The runs need not be a whole step: a temporary that they read and do not write holds zeros.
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
  void add_stand_in(const std::shared_ptr<Storage>& original);
  void use_stand_in(Operand& operand);

  std::shared_ptr<Engine> engine_;
  Execution execution_;
  std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>> stand_ins_;
  std::size_t stand_in_bytes_ = 0;
  std::set<std::pair<const Storage*, std::size_t>> filled_;  // stand-in and offset
};

}  // namespace yoke::detail
