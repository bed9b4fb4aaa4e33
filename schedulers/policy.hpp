#pragma once

#include <functional>
#include <memory>
#include <span>

#include "yoke/runtime/runtime.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke {

/// A worker that may run a task. Times are predictions in microseconds, from the models that dmda reads.
struct Candidate {
  int worker;              ///< its position in Runtime::workers(); the first CPU worker stands for a team
  double run_us;           ///< NaN until such a task has been timed on this kind of worker
  double transfer_us = 0;  ///< to fetch the inputs that its memory lacks
  double idle_in_us = 0;   ///< until it has finished what it was given
  int tasks_waiting = 0;   ///< given to it and not finished
  double overhead_us = 0;  ///< what StarPU spends on the task besides, which dmda does not count
};

/// A task whose predecessors have finished.
struct ReadyTask {
  std::string_view name;                  ///< as in Placement: "0.forward", "step", or a submitted codelet's name
  std::size_t bytes;                      ///< of all the tensors that it uses
  std::span<const Candidate> candidates;  ///< never empty
  std::optional<int> planned;             ///< the worker that Policy::plan gave it
};

/// The tasks that are submitted, in this order, for every step of a training or an evaluation.
struct Step {
  struct Use {
    int handle;  ///< a position in `handle_bytes`
    bool reads, writes;
  };
  struct Predecessor {
    int task;           ///< an earlier position in `tasks`
    std::size_t bytes;  ///< that it hands on; zero if the later task only overwrites something that it uses
  };
  struct Task {
    std::string_view name;
    std::vector<Candidate> candidates;  ///< with `worker`, `run_us` and `overhead_us`
    std::vector<Use> uses;
    std::size_t scratch_bytes = 0;               ///< for the values that never leave it
    std::vector<Predecessor> predecessors = {};  ///< which must end before it starts
    int shard = -1;                              ///< of the batch, or -1 if it serves all of them
  };
  enum class Purpose { training, evaluation, calibration };

  Purpose purpose;
  std::vector<Task> tasks;
  std::vector<std::size_t> handle_bytes;
  std::function<double(unsigned from_node, unsigned to_node, std::size_t bytes)> transfer_us;
  Grain grain = Grain::layer;  ///< `step` if some task holds several calls
  bool overflows = false;      ///< some GPU cannot hold its data, so that its memory has been planned
};

/// Decides where tasks run. Its functions are called one at a time, on any thread, and must not use a Runtime or a
/// Tensor. An exception, or a worker that is no candidate, fails the work that the task belongs to.
class Policy {
 public:
  virtual ~Policy() = default;

  /// Returns the `worker` of one of the task's candidates.
  virtual int choose(const ReadyTask& task) = 0;
  /// May return a worker for each task, which `choose` then sees as `planned`. It is asked before the first step, and
  /// again a few times while the predictions settle.
  virtual std::vector<int> plan(const Step&) { return {}; }
  /// May return a priority for each task, and is asked after `plan`. Of the ready tasks that a worker was given, it
  /// runs the one with the highest priority first, and equal ones in the order in which it got them.
  virtual std::vector<double> priorities(const Step&) { return {}; }
  /// The grain whose tasks it expects. Unless the user sets a grain or shards, steps then have it, and one shard.
  virtual Grain grain() const { return Grain::automatic; }
};

/// What dmda minimises: when a task would end on a worker, with the time of its copies counted once more.
constexpr double dmda_cost(double idle_in_us, double transfer_us, double run_us) {
  return (idle_in_us > transfer_us ? idle_in_us : transfer_us) + run_us + transfer_us;
}

/// dmda's rule: the worker that would finish first, or one on which the task has yet to be timed.
/// Only the workers that `prefer` accepts compete, unless it accepts none.
int earliest_finish(const ReadyTask& task, const std::function<bool(int worker)>& prefer = nullptr);

/// Makes a policy when StarPU starts. The workers outlive it.
using PolicyMaker = std::function<std::unique_ptr<Policy>(const std::vector<Worker>& workers)>;

/// Lets STARPU_SCHED name a policy; call it before the first Runtime. Throws InputError if the name is taken.
void register_policy(const std::string& name, PolicyMaker make);

/// Registers a Policy that is constructed from the workers.
template <class P>
void register_policy(const std::string& name) {
  register_policy(name, [](const std::vector<Worker>& workers) { return std::make_unique<P>(workers); });
}

}  // namespace yoke
