#pragma once

#include "yoke/runtime/pace.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/runtime/trace/trace.hpp"

struct starpu_task;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

class Execution;
class ShardQueue;

/// One StarPU task, from its submission until the submitting thread has seen it finish.
class Submission {
 public:
  struct Options {
    int repeats = 1;
    double* call_times = nullptr;
    double load = 0;             ///< its share of what an execution may have in flight
    std::shared_ptr<Pace> pace;  ///< if the task is the last of a step
    std::shared_ptr<ShardQueue> queue;
  };

  Submission(Execution& execution, std::shared_ptr<Task> task, Options options);

  /// Hands the task and its moves to StarPU, in a scheduling context.
  void start(unsigned context);
  /// The StarPU codelet's body, on any device.
  void run(void** buffers) noexcept;
  /// The StarPU performance model.
  double predicted_time(int worker) const;

  Execution& execution() const { return execution_; }
  const Task& task() const { return *task_; }
  Task& task() { return *task_; }
  int repeats() const { return options_.repeats; }
  std::optional<int> planned_worker() const { return planned_worker_; }
  double load() const { return options_.load; }
  Pace* pace() const { return options_.pace.get(); }
  bool finished = false;  ///< guarded by the execution's mutex

 private:
  void submit_task(unsigned context);
  void run_calls(void** buffers);
  void account() noexcept;
  void trace(starpu_task& task);

  Execution& execution_;
  std::shared_ptr<Task> task_;
  std::shared_ptr<Storage> scratch_;  // the task's may be replaced by a larger one meanwhile
  Options options_;
  std::optional<int> planned_worker_ = task_->planned_worker;  // later steps may be planned anew
  int worker_ = -1;
  double started_ = 0;
  bool typical_ = false;
  std::unique_ptr<TaskEvent> event_;  // only while tracing
};

}  // namespace yoke::detail
