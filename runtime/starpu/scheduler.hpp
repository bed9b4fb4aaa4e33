#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

struct starpu_sched_policy;  // NOLINT(readability-identifier-naming): StarPU's

namespace yoke::detail {

class Engine;
struct Program;
struct Task;

/// The state of a scheduling policy that is not StarPU's own. It lasts as long as the engine.
class Scheduler {
 public:
  /// In microseconds, real or virtual.
  using Clock = double (*)();
  struct Assignment {
    int worker;
    double busy_us;
    std::exception_ptr failure;  ///< the policy's; the task still has to pass through a worker
  };

  virtual ~Scheduler() = default;
  /// Called on the submitting thread before each step, since StarPU shows a policy only the tasks that are ready.
  virtual void before_step(const Program& program, bool is_trial) = 0;
  /// Gives a ready task a worker, and adds it to that worker's backlog.
  virtual Assignment place(const Task& task, int repeats, std::optional<int> planned_worker,
                           const std::function<double(int worker)>& transfer_us, Clock clock) = 0;
  virtual void finish(int worker, double busy_us, Clock clock) = 0;
};

struct SchedulerEntry {
  starpu_sched_policy* hooks;
  std::function<std::unique_ptr<Scheduler>(const Engine&)> make;
};

/// Lets STARPU_SCHED name a policy. Throws InputError if the name is empty or taken.
void add_scheduler(const std::string& name, SchedulerEntry entry);
/// None for StarPU's own policies.
std::optional<SchedulerEntry> find_scheduler(const std::string& name);
/// Why one of StarPU's policies cannot run Yoke's tasks; empty if it can.
std::string_view reason_to_refuse(std::string_view name);
/// Throws InputError if no policy has this name, or if it cannot run Yoke's tasks.
void check_scheduler(const std::string& name);
/// Whether the policy hands tasks on to a parallel worker.
bool can_host_team(const std::string& name);

}  // namespace yoke::detail
