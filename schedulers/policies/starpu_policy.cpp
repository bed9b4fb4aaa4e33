// Makes a yoke::Policy a StarPU scheduling policy.

#include "yoke/schedulers/policies/starpu_policy.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/submission_codelets.hpp"
#include "yoke/runtime/starpu/worker_order.hpp"
#include "yoke/runtime/support/plugins.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/cost/step_builder.hpp"
#include "yoke/schedulers/policies/fixed.hpp"
#include "yoke/schedulers/policies/lookahead.hpp"
#include "yoke/schedulers/policies/threshold.hpp"

namespace yoke {
namespace detail {
namespace {

/// The numbers of submitted steps at which a program is planned. Its predictions start as probes, and follow what its
/// tasks take.
constexpr Index planning_points[] = {0, 8, 32, 128, 512};

class PolicyScheduler final : public Scheduler {
 public:
  PolicyScheduler(const Engine& engine, std::unique_ptr<Policy> policy)
      : engine_(engine), policy_(std::move(policy)), backlogs_(engine.workers().size()) {
    if (!policy_) throw Error(fmt::format("the maker of the policy {} returned null", engine.settings().scheduler));
    grain_ = policy_->grain();
  }

  Grain grain() const { return grain_; }

  void before_step(const Program& program, bool is_trial) override {
    if (std::ranges::count(planning_points, program.steps_submitted)) plan(program, is_trial);
    ++program.steps_submitted;
  }

  Assignment place(const Task& task, int repeats, std::optional<int> planned_worker,
                   const std::function<double(int)>& transfer_us, Clock clock) override {
    std::vector<Candidate> candidates = candidates_for(task, repeats);
    const auto node_of = [&](const Candidate& candidate) { return engine_.workers()[candidate.worker].memory_node; };
    const Candidate* previous = nullptr;
    for (Candidate& candidate : candidates) {
      candidate.transfer_us =
          previous && node_of(*previous) == node_of(candidate) ? previous->transfer_us : transfer_us(candidate.worker);
      previous = &candidate;
    }

    const std::scoped_lock lock(mutex_);
    const double time = clock();
    for (Candidate& candidate : candidates) {
      const Backlog& backlog = backlogs_[candidate.worker];
      candidate.idle_in_us = std::max(backlog.work - (time - backlog.since), 0.0);
      candidate.tasks_waiting = backlog.tasks;
    }
    const Candidate* chosen = candidates.data();
    std::exception_ptr failure;
    try {
      const ReadyTask ready{task.run.name, task.layout.bytes(), candidates, planned_worker};
      chosen = &checked(policy_->choose(ready), candidates, ready.name);
    } catch (...) {
      failure = std::current_exception();
    }

    Backlog& backlog = backlogs_[chosen->worker];
    const double waiting_us = std::max(chosen->transfer_us - chosen->idle_in_us, 0.0);
    const double busy_us = std::isnan(chosen->run_us) ? 0 : waiting_us + task.cost_on(engine_, chosen->worker, repeats);
    if (backlog.tasks++ == 0) backlog.since = time;
    backlog.work += busy_us;
    return {chosen->worker, busy_us, failure};
  }

  void finish(int worker, double busy_us, Clock clock) override {
    const std::scoped_lock lock(mutex_);
    Backlog& backlog = backlogs_[worker];
    backlog.work = --backlog.tasks == 0 ? 0 : backlog.work - busy_us;
    backlog.since = clock();
  }

 private:
  /// What a worker was given and has not finished, and since when it has been on the first of it.
  struct Backlog {
    int tasks = 0;
    double work = 0, since = 0;
  };

  std::vector<Candidate> candidates_for(const Task& task, int repeats) const {
    std::vector<Candidate> candidates;
    for (const int worker : task.candidates(engine_)) {
      candidates.push_back({.worker = worker,
                            .run_us = task.cost_on(engine_, worker, repeats) + task.surcharge_on(engine_, worker),
                            .overhead_us = task.overheads[engine_.kind_of(worker, task.in_team)]});
    }
    return candidates;
  }

  const Candidate& checked(int worker, const std::vector<Candidate>& candidates, std::string_view task) const {
    const auto found = std::ranges::find(candidates, worker, &Candidate::worker);
    if (found != candidates.end()) return *found;
    std::vector<std::string> allowed(candidates.size());
    std::ranges::transform(candidates, allowed.begin(), [](const Candidate& c) { return std::to_string(c.worker); });
    throw Error(fmt::format("the policy {} chose worker {} for the task '{}', whose candidates are {}",
                            engine_.settings().scheduler, worker, task, join(allowed, ", ")));
  }

  Step describe(const Program& program, bool is_trial) const {
    StepBuilder builder;
    for (const auto& task : program.tasks) builder.add(task->run, task->layout, candidates_for(*task, 1));
    Step step = std::move(builder).build();
    if (is_trial) step.purpose = Step::Purpose::calibration;
    for (const auto& task : program.tasks) {
      for (const auto& [position, bytes] : task->awaited) {
        if (position < task->position)
          step.tasks[task->position].predecessors.push_back({static_cast<int>(position), bytes});
      }
    }
    return step;
  }

  void require_one_each(std::size_t answers, const Step& step, std::string_view verb) const {
    if (answers == 0 || answers == step.tasks.size()) return;
    throw Error(fmt::format("the policy {} {} {} tasks for a step of {}", engine_.settings().scheduler, verb, answers,
                            step.tasks.size()));
  }

  void plan(const Program& program, bool is_trial) {
    const Step step = describe(program, is_trial);
    const std::scoped_lock lock(mutex_);
    const std::vector<int> workers = policy_->plan(step);
    require_one_each(workers.size(), step, "planned");
    const std::vector<double> priorities = policy_->priorities(step);
    require_one_each(priorities.size(), step, "ranked");
    if (std::ranges::any_of(priorities, [](double priority) { return std::isnan(priority); }))
      throw Error(fmt::format("the policy {} gave a task the priority NaN", engine_.settings().scheduler));

    std::vector<double> ascending = priorities;  // StarPU's priorities are whole numbers
    std::ranges::sort(ascending);
    for (std::size_t i = 0; i < step.tasks.size(); ++i) {
      Task& task = *program.tasks[i];
      task.planned_worker.reset();
      if (!workers.empty()) task.planned_worker = checked(workers[i], step.tasks[i].candidates, task.run.name).worker;
      if (priorities.empty() && step.overflows) continue;  // the memory plan's stay
      task.run.priority =
          priorities.empty() ? 0
                             : static_cast<int>(std::ranges::lower_bound(ascending, priorities[i]) - ascending.begin());
    }
  }

  const Engine& engine_;
  std::unique_ptr<Policy> policy_;
  Grain grain_;
  std::mutex mutex_;  // never held while calling StarPU, whose workers may be waiting for it
  std::vector<Backlog> backlogs_;
};

/// Moves a task into the context of the team that `worker` leads, if it leads one.
bool hand_to_team(starpu_task* task, int worker) {
  const unsigned team = starpu_sched_ctx_worker_is_master_for_child_ctx(worker, task->sched_ctx);
  if (team == STARPU_NMAX_SCHED_CTXS) return false;
  // A thread that moves a task locks the team's context and then waits for its workers to relax, so only one may, and
  // a worker must be relaxed while it waits for its turn.
  static std::mutex moving;
  starpu_worker_relax_on();
  const std::scoped_lock lock(moving);
  starpu_worker_relax_off();
  starpu_sched_ctx_revert_task_counters_ctx_locked(task->sched_ctx, task->flops);
  starpu_sched_ctx_move_task_to_ctx_locked(task, team, 1);
  return true;
}

Scheduler& scheduler_of(const Submission& submission) { return *submission.execution().engine().scheduler(); }

int place(starpu_task* task, const Submission& submission) {
  const auto [worker, busy_us, failure] =
      scheduler_of(submission)
          .place(
              submission.task(), submission.repeats(), submission.planned_worker(),
              [task](int to) { return starpu_task_expected_data_transfer_time_for(task, to); }, now);
  if (failure) submission.execution().fail(failure);  // the worker then skips the body
  task->workerid = worker;
  task->predicted = busy_us;
  return worker;
}

void finish_task(starpu_task* task, unsigned context) {
  note_task_end(task, context);
  const Submission* submission = submission_of(task);
  if (!submission || std::isnan(task->predicted)) return;  // StarPU reports a team's task once for each context
  scheduler_of(*submission).finish(static_cast<int>(task->workerid), std::exchange(task->predicted, NAN), now);
}

int push_task(starpu_task* task) {
  int worker = 0;
  if (const Submission* submission = submission_of(task)) {
    worker = place(task, *submission);
    if (submission->task().in_team && hand_to_team(task, worker)) return 0;
  } else {  // the program gave it to StarPU directly
    const int count = static_cast<int>(starpu_worker_get_count());
    while (worker < count && !starpu_worker_can_execute_task(worker, task, 0)) ++worker;
    if (worker == count) return -ENODEV;
  }
  return push_to_worker(task, worker);
}

starpu_sched_policy hooks{
    // StarPU caps priorities to the range that its policy declares.
    .init_sched = [](unsigned context) { starpu_sched_ctx_set_max_priority(context, INT_MAX); },
    .deinit_sched = [](unsigned) {},
    .push_task = push_task,
    .pop_task = pop_from_worker,
    .post_exec_hook = finish_task,
    .prefetches = 1,
    .policy_name = "yoke",
    .policy_description = "asks a yoke::Policy",
    .worker_type = STARPU_WORKER_LIST,
};

void add_policy(const std::string& name, std::function<std::unique_ptr<Policy>(const Engine&)> make) {
  add_scheduler(name, {&hooks, [make = std::move(make)](const Engine& engine) {
                         return std::make_unique<PolicyScheduler>(engine, make(engine));
                       }});
}

[[maybe_unused]] const bool has_built_in_policies = [] {
  register_policy<Lookahead>("lookahead");
  add_policy("threshold", [](const Engine& engine) {
    return std::make_unique<Threshold>(engine.workers(), !engine.settings().slowdowns.empty());
  });
  register_policy<Fixed>("fixed");
  return true;
}();

}  // namespace

Grain grain_of_policy(const Engine& engine) {
  return engine.scheduler() ? static_cast<const PolicyScheduler*>(engine.scheduler())->grain() : Grain::automatic;
}

}  // namespace detail

void register_policy(const std::string& name, PolicyMaker make) {
  if (!make) return detail::refuse_registration(fmt::format("the scheduling policy '{}' has no maker", name));
  detail::add_policy(name, [make = std::move(make)](const detail::Engine& engine) { return make(engine.workers()); });
}

}  // namespace yoke
