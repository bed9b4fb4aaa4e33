#pragma once

#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/schedulers/cost/timer.hpp"

namespace yoke::detail {

/// A call's key among a machine's timings, such as "sigmoid_forward f32[6400] f32[6400]". Unlike its footprint, that is
/// the same in every build.
std::string timing_key(const Call& call);
DescribedMachine::Load load_of(const Call& call);

/// Runs nothing, and looks the times up in a machine's description.
class DescribedTimer final : public Timer {
 public:
  explicit DescribedTimer(const DescribedMachine& machine) : machine_(machine) {}

  Overheads overheads_of(const WorkerKind& kind) const;
  bool has_timing(const Call& call, const WorkerKind& kind) const;
  /// The call's timing. Without one it runs as efficiently as the most similar call that has one, or else at the rates.
  double time_of(const Call& call, const WorkerKind& kind) const;
  double streamed_byte_us(const WorkerKind& cores) const;

  std::vector<double> time_calls(std::vector<Run> runs, const WorkerKind& kind) override;
  Overheads time_overheads(const WorkerKind& kind) override { return overheads_of(kind); }
  double time_flop(const WorkerKind& kind) override;
  double time_streamed_byte(const WorkerKind& cores) override { return streamed_byte_us(cores); }

 private:
  const DescribedMachine::Processors& processors_of(const WorkerKind& kind) const;
  const DescribedMachine::Timings& timings_of(const WorkerKind& kind) const;

  const DescribedMachine& machine_;
};

}  // namespace yoke::detail
