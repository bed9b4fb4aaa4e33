#pragma once

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/cost/sandbox.hpp"

namespace yoke::detail {

/// What work costs one kind of worker besides its arithmetic, in microseconds.
struct Overheads {
  double task;    ///< from one task's end to the start of one that depends on it
  double handle;  ///< more for each handle of the task
  double call;    ///< for starting a body
  double byte;    ///< for each byte that a body reads or writes

  double of_task(std::size_t handles) const { return task + handle * static_cast<double>(handles); }
};

/// Where calibration gets its microseconds from.
class Timer {
 public:
  virtual ~Timer() = default;
  /// The time of each call, in order; NaN for one that could not be timed.
  virtual std::vector<double> time_calls(std::vector<Run> runs, const WorkerKind& kind) = 0;
  virtual Overheads time_overheads(const WorkerKind& kind) = 0;
  /// One floating-point operation of a matrix product in f32.
  virtual double time_flop(const WorkerKind& kind) = 0;
  /// One byte of a tensor that is in no cache, while all the cores of this kind read and write such tensors.
  virtual double time_streamed_byte(const WorkerKind& cores) = 0;
};

/// Runs the work, and reads the clock.
class SandboxTimer final : public Timer {
 public:
  SandboxTimer(Runtime runtime, Sandbox& sandbox) : runtime_(std::move(runtime)), sandbox_(sandbox) {}

  std::vector<double> time_calls(std::vector<Run> runs, const WorkerKind& kind) override;
  Overheads time_overheads(const WorkerKind& kind) override;
  double time_flop(const WorkerKind& kind) override;
  double time_streamed_byte(const WorkerKind& cores) override;

 private:
  Tensor temporary(const Shape& shape) const;
  Call sum_of(Index count) const;
  double time_chained_task(const WorkerKind& kind, int calls, int more_handles);

  Runtime runtime_;
  Sandbox& sandbox_;
};

}  // namespace yoke::detail
