#pragma once

#include "yoke/runtime/execution.hpp"

namespace yoke::detail {

/// Steps of a program that was compiled for the described machine, to be run by StarPU in SimGrid's virtual time.
/// A task keeps its worker for as long as its estimate says, and for its overhead.
struct VirtualRun {
  struct Outcome {
    std::vector<std::vector<TaskEvent>> steps;  ///< the tasks of each, with times in microseconds from zero
    std::vector<TransferEvent> transfers;
    std::vector<Index> bytes_moved;  ///< so far, at the end of each step
  };

  const Engine& engine;
  const Program& program;
  int steps;
  int repeats;  ///< of each task's calls, as when one task does several steps
};

/// Throws InputError if this build has no simulator.
void require_simulator();
/// SimGrid cannot start twice, so a second call in a process throws Error. Rethrows the error of a policy.
VirtualRun::Outcome run_virtually(const VirtualRun& run);

/// The entry of libyoke_simulator.so. `folder` is for StarPU's files.
extern "C" void yoke_run_virtually(const VirtualRun& run, const std::string& folder, VirtualRun::Outcome& outcome);

}  // namespace yoke::detail
