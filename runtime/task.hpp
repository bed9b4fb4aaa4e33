#pragma once

#include <map>
#include <optional>
#include <span>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/dependencies.hpp"
#include "yoke/runtime/trace/profile.hpp"

struct starpu_codelet;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

class Engine;
class Estimate;
class Reservation;
class Tuning;

/// What a step sets aside in a GPU that cannot hold all its data.
struct GpuRoom {
  unsigned node;
  std::shared_ptr<Storage> arena;  ///< holds the temporaries that never leave the GPU
  std::size_t transit_bytes;
};

/// What happens to a handle around a task.
struct Move {
  enum class Kind {
    fetch,    ///< it sets out for the node when the GPU starts the task that is `lead` before this one
    share,    ///< it sets out for the node as soon as it has been written, and not only once this task is ready
    release,  ///< afterwards StarPU may evict it from the node
    evict,    ///< afterwards it goes to the host
    discard,  ///< afterwards nothing needs its value
  };

  std::shared_ptr<Storage> storage;
  Kind kind;
  unsigned node = 0;
  int lead = 1;

  static constexpr int longest_lead = 8;
};

/// Consecutive calls that make one task.
struct Run {
  std::string name;
  std::vector<Call> calls;
  std::vector<int> workers;  ///< where the scheduler may put it; empty for anywhere
  int queue = 0;   ///< neighbours with the same number, unless it is zero, go to their workers as these become free
  int shard = -1;  ///< among this rank's, unless it serves the whole batch
  std::vector<Move> moves;
  int priority = 0;  ///< among the tasks that a worker was given; a policy that plans whole steps replaces it

  // For a step that overflows a GPU.
  std::string group;                    ///< reports add up the tasks that have the same
  std::shared_ptr<const GpuRoom> room;  ///< if the run is one of that GPU's
  double visit_us = 0;  ///< what running it on a GPU costs the step at least, besides its inputs' way there
  double slack_us = 0;  ///< a core should get it unless it would end so much later there than on a GPU; may be negative
  int tail_calls = 0;   ///< so many may still be running on the GPU when the task ends

  std::string codelet_name() const { return std::string(calls.size() == 1 ? calls[0].bodies->name : "fused"); }
};

/// A handle that a task uses, and the access that all its calls together need.
struct Buffer {
  std::shared_ptr<Storage> storage;
  Access access;
  bool travels = false;  ///< some run of its step moves it
};

/// Where the operands of a run live.
struct TaskLayout {
  struct Place {
    static constexpr int none = -2, arena = -1;
    int buffer = none;
    std::size_t offset = 0;
  };

  std::vector<Buffer> buffers;
  std::vector<Place> places;    ///< for each operand of each call
  std::size_t arena_bytes = 0;  ///< for the temporaries that never leave the run, at the start of scratch memory

  /// The memory that a worker needs for the run, without library workspaces.
  std::size_t bytes() const;
};

/// Lays out the runs of one step together, since a temporary that two of them use needs a handle.
std::vector<TaskLayout> lay_out(std::span<const Run> runs);

/// A run that is ready to be submitted any number of times.
struct Task {
  Run run;
  TaskLayout layout;
  std::uint64_t program;  ///< unique in the process
  std::size_t position;   ///< in its program
  Awaited awaited;
  bool in_team;
  starpu_codelet* codelet;
  std::vector<std::uint32_t> worker_mask;
  std::vector<Estimate*> estimates;      ///< per kind of worker, for one repeat
  std::vector<double> overheads;         ///< per kind of worker, what StarPU adds to that; zero if it is not known
  Tuning* workspace_bytes;               ///< the most that its bodies have asked for
  std::array<Profile::Usage*, 2> usage;  ///< in the execution's profile and in the process's
  std::shared_ptr<Storage> scratch;
  std::size_t scratch_made_for = 0;   ///< what `scratch_needed` was then
  std::optional<int> planned_worker;  ///< by a policy that plans whole steps
  /// If set, the number of chains of tasks that take turns on each GPU stream. A task there holds all of them up, so
  /// dmda is told that it takes that many times as long. It would otherwise leave slow cores idle.
  const std::atomic<double>* stream_sharers = nullptr;
  std::shared_ptr<Reservation> reservation;  ///< of the run's room
  /// If it is a whole step that several kinds of worker may run: its time on each of them when the machine is quiet.
  /// Only the kind in use is timed, so the others' estimates return to these, or one that was once busy would be left
  /// for good.
  std::map<int, double> quiet_us;

  /// Unique in the process.
  std::uint64_t identity() const { return program << 24 | position; }
  /// The workers that may take it. A team's first stands for the team.
  std::vector<int> candidates(const Engine& engine) const;
  /// What a scheduler is told that it costs on a worker, in microseconds; NaN until it has been timed there.
  double cost_on(const Engine& engine, int worker, int repeats) const;
  /// What a scheduler is to add when it compares the workers. Unlike the cost, it delays no later task.
  double surcharge_on(const Engine& engine, int worker) const;
  std::size_t scratch_needed() const;
  bool lacks_scratch() const;
};

/// What one worker is asked to do: run a task's calls, `repeats` times, on this memory.
struct Job {
  const Task& task;
  std::span<void* const> operands;
  std::span<std::byte> workspace;
  int repeats;
  double* call_times;  ///< if not null, receives the microseconds that each call took
};

/// Runs jobs on one worker's thread.
class Runner {
 public:
  struct Outcome {
    std::size_t workspace_bytes;
    Index allocations;  ///< if not zero, the job did one-off work and its time says little
  };

  virtual ~Runner() = default;
  /// On a GPU this only queues the work.
  virtual Outcome run(const Job& job) = 0;
};

/// The part of a Runner that is the same on every device. It is also the context that its bodies see.
template <class WorkerContext>
class RunnerFor : public Runner, public WorkerContext {
 public:
  Outcome run(const Job& job) final {
    this->scratch_ = job.workspace.data();
    this->capacity_ = job.workspace.size();
    this->peak_ = this->allocations_ = 0;
    execute(job);
    return {this->peak_, this->allocations_};
  }

 protected:
  virtual void execute(const Job& job) = 0;

  /// Calls `body(call, memory)` for each call in order, giving back its workspace afterwards.
  template <class Body>
  void for_each_call(const Job& job, const Body& body) {
    void* const* memory = job.operands.data();
    for (const Call& call : job.task.run.calls) {
      const Context::Scope scope(*this);
      body(call, memory);
      memory += call.operands.size();
    }
  }
};

}  // namespace yoke::detail
