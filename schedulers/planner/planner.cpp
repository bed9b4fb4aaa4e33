#include "yoke/schedulers/planner/planner.hpp"

#include <algorithm>
#include <bit>

#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/cost/prediction.hpp"
#include "yoke/schedulers/memory/memory_plan.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/policies/starpu_policy.hpp"

namespace yoke::detail {
namespace {

/// A candidate within this factor of the best may turn out to be the best.
constexpr double contention = 1.25;
/// A prediction that is this many times another needs no trial.
constexpr double clear_loss = 2 * contention;
/// A plan that mixes kinds of worker must win by this much, so that noise never makes an added device a loss.
constexpr double mixing_margin = 1.04;
/// Shards on equal workers that were never tried must be predicted to win by this much.
constexpr double untried_margin = 1.2;
/// A prediction that is off by this factor says little about the other candidates' either.
constexpr double far_off = 1.5;
/// In microseconds of planning.
constexpr double worth_saving = 250'000;
constexpr double trial_duration = 30'000, steps_in_trial = 4;

bool mixes_kinds(const Plan& plan) {
  return std::ranges::any_of(plan.shards,
                             [&](const Plan::Shard& shard) { return shard.workers != plan.shards[0].workers; });
}

double handicapped_time(const Plan& plan) { return plan.expected_step_us * (mixes_kinds(plan) ? mixing_margin : 1); }

Index largest_shard(const std::optional<Shards>& shards, Index batch) {
  return shards ? std::ranges::max(*shards, {}, &Plan::Shard::samples).samples : batch;
}

std::uint64_t identity_of(const Workload& workload, Index batch, Devices updates) {
  Hash hash;
  const Cut whole = workload.cut(Grain::step, {{batch}});
  for (const Run& run : whole.runs) {
    for (const Call& call : run.calls) hash.add(call.footprint);
  }
  for (const int index : workload.kinds()) {
    const WorkerKind& kind = workload.engine().kinds()[index];
    // What is free of a GPU's memory differs a little from run to run.
    hash.add(kind.hardware).add(kind.workers.size()).add(std::bit_width(workload.engine().memory_of(kind.workers[0])));
  }
  return hash.add(workload.engine().settings().scheduler).add(updates).value();
}

}  // namespace

Planner::Planner(const Workload& workload, Index batch, const PlanSettings& settings, double trial_budget, Timer* timer)
    : workload_(workload),
      batch_(batch),
      place_(settings.place),
      updates_(settings.updates),
      forced_shards_(parse_shards(settings.shards, batch)),
      sandbox_(workload.runtime),
      sandbox_timer_(workload.runtime, sandbox_),
      calibration_(workload, timer ? *timer : sandbox_timer_, largest_shard(forced_shards_, batch)),
      identity_(identity_of(workload, batch, settings.updates)),
      crowding_(workload.engine().history().at(hash_of(identity_, "crowding"), "crowding of the cores")) {
  const Grain expected = grain_of_policy(workload.engine());
  const Grain grain = settings.grain == Grain::automatic ? expected : settings.grain;
  const Engine::Awake awake(workload.engine());
  const Stopwatch watch;
  const double start = working_time();

  const bool is_pinned = place_ || expected != Grain::automatic;
  if (crowding_.known()) calibration_.set_crowding(crowding_.value());
  std::vector<BatchSplit> splits = list_candidates(grain, is_pinned);
  if (!forced_shards_ && !crowding_.known() && measure_crowding(trial_budget))
    splits = list_candidates(grain, is_pinned);

  const std::string forced = forced_shards_ ? candidates_[0].shards_setting() : "";
  tried_ = &workload.engine().tunings().at(hash_of(identity_, grain, forced), "plans tried");
  if (!tried_->known() && !place_) {
    try_whole_step_on_close_kinds(trial_budget / 4);
    run_trials(std::max(trial_budget - (working_time() - start) / 2, trial_budget / 4));
    tried_->set(1);
  }
  rank_by_measurements();
  plan_ = candidates_.front();
  if (!forced_shards_ && !is_pinned && workload.engine().settings().scheduler == "dmda") list_alternatives(splits);
  // A run that is killed later need not repeat a long calibration. Saving rewrites whole files, so a short one waits
  // until StarPU stops.
  if (watch.microseconds() < worth_saving) return;
  workload.engine().history().save();
  workload.engine().tunings().save();
}

std::vector<BatchSplit> Planner::list_candidates(Grain grain, bool is_pinned) {
  std::vector<BatchSplit> splits;
  if (!forced_shards_) {
    splits = candidate_splits(workload_, calibration_, batch_);
  } else if (*forced_shards_ == equal_shards(batch_, std::ssize(*forced_shards_))) {
    splits = {{*forced_shards_}};
  } else {
    splits = {{assign_by_speed(workload_, calibration_, *forced_shards_)}};
  }
  if (is_pinned && !forced_shards_) splits.resize(1);  // pinned tasks leave nothing to balance
  std::ranges::stable_sort(splits, {}, &BatchSplit::least_time);

  candidates_.clear();
  if (grain != Grain::layer) add_candidates(Grain::step, splits);
  if (grain == Grain::layer || (grain == Grain::automatic && layer_grain_could_win()))
    add_candidates(Grain::layer, splits);

  std::ranges::stable_sort(candidates_, {}, handicapped_time);
  return splits;
}

/// A measurement is compared only with other measurements: whatever made it slower than predicted would slow the
/// unmeasured plans too. The exception is a plan of one shard, which is just what was probed.
void Planner::rank_by_measurements() {
  for (Plan& plan : candidates_) {
    plan.was_measured = measurement_of(plan).known();
    if (plan.was_measured) plan.expected_step_us = measurement_of(plan).value();
    if (plan.grain == Grain::step && plan.shards.size() == 1)
      plan.steps_per_task = steps_per_task(plan.expected_step_us);
  }
  if (!candidates_[0].was_measured) return prefer_one_shard();
  std::ranges::stable_sort(candidates_, {}, [](const Plan& plan) {
    return std::pair(!plan.was_measured && plan.shards.size() > 1, handicapped_time(plan));
  });
}

/// No prediction knows how much equal workers slow each other down, so without a trial their shards must win clearly.
void Planner::prefer_one_shard() {
  const auto whole = std::ranges::find_if(candidates_, [](const Plan& plan) { return plan.shards.size() == 1; });
  if (whole == candidates_.end() || mixes_kinds(candidates_[0]) || candidates_[0].memory) return;
  if (whole->expected_step_us < untried_margin * candidates_[0].expected_step_us)
    std::rotate(candidates_.begin(), whole, whole + 1);
}

void Planner::list_alternatives(const std::vector<BatchSplit>& splits) {
  // For each name in a plan, the workers that it keeps busy.
  const auto workers_of = [&](const Shards& shards) {
    std::map<std::string, std::size_t> counts;
    for (const auto& [samples, name] : shards)
      counts[name] = std::min(counts[name] + 1, workload_.workers_named(name).ids.size());
    return counts;
  };
  const auto is_on_cores = [&](const Plan::Shard& shard) {
    return shard.workers.empty() ? !workload_.engine().smallest_gpu(workload_.runtime.devices())
                                 : workload_.workers_named(shard.workers).has_cores;
  };
  if (plan_.grain != Grain::step || plan_.memory || std::ranges::none_of(plan_.shards, is_on_cores)) return;
  std::set seen{workers_of(plan_.shards)};
  for (const Plan& plan : candidates_) {
    if (plan.grain == Grain::step && std::isfinite(plan.expected_step_us) &&
        seen.insert(workers_of(plan.shards)).second)
      alternatives_.push_back(plan);
  }
  for (const auto& [shards, least_time] : splits) {
    const bool was_predicted = std::ranges::count(candidates_, shards, &Plan::shards) > 0;
    if (!was_predicted && std::isfinite(least_time) && seen.insert(workers_of(shards)).second)
      alternatives_.push_back({.shards = shards, .expected_step_us = least_time});
  }
}

/// A clock in microseconds that stands still during cuDNN's algorithm search, which is cached and has no budget.
double Planner::working_time() const { return now() - workload_.engine().profile().search_seconds * 1e6; }

double Planner::best_time() const {
  return candidates_.empty() ? INFINITY : handicapped_time(std::ranges::min(candidates_, {}, handicapped_time));
}

void Planner::add_candidates(Grain grain, const std::vector<BatchSplit>& splits) {
  for (const BatchSplit& split : splits) {
    if (split.least_time > contention * best_time()) continue;
    Plan plan{grain, split.shards};
    if (grain == Grain::layer && !forced_shards_) {  // the point of this grain is that the scheduler is free
      if (mixes_kinds(plan) || workload_.uses_team(plan.shards)) continue;
      plan.shards = equal_shards(batch_, std::ssize(plan.shards));
      if (std::ranges::count(candidates_, plan.settings(), &Plan::settings)) continue;
    }
    if (const Cut cut = workload_.cut(grain, plan.shards); cut.overflows()) {
      const MemoryPlan memory(workload_, cut, calibration_, updates_);
      plan.expected_step_us = memory.step_us();
      plan.memory = memory.summary();
    } else {
      plan.expected_step_us = predict_step(cut, workload_.engine(), calibration_);
    }
    candidates_.push_back(std::move(plan));
  }
}

/// Layer grain pays for a task per call and loses the fused kernels. It can only win if calls prefer different kinds of
/// worker, so it is not even probed unless putting each call on its best kind gains more than that.
bool Planner::layer_grain_could_win() {
  if (std::isinf(best_time())) return true;
  const Shards shards = forced_shards_.value_or(Shards{{batch_}});
  const Cut cut = workload_.cut(Grain::step, {{largest_shard(shards, batch_), shards[0].workers}});
  if (cut.overflows()) return false;  // it is already cut as finely as helps
  double total = 0;
  for (const Work& work : cut.work[0]) {
    double least = INFINITY;
    for (const int worker : cut.runs[0].workers) {
      const int kind = workload_.engine().kind_of(worker, cut.in_team);
      least = std::min(least, calibration_.cost({&work, 1}, Grain::step, kind) + calibration_.overheads(kind).task);
    }
    total += least;
  }
  return shards.size() == 1 && total * 1.1 < best_time();
}

/// A split between a GPU and many cores is balanced only if it allows for their slowing each other down, by as much as
/// twice where they are hyperthreads. So the best one runs once, and its delay is put down to the cores. True if the
/// costs have changed.
bool Planner::measure_crowding(double budget) {
  const Plan& best = candidates_[0];
  const auto is_on_many_cores = [&](const Plan::Shard& shard) {
    const auto workers = workload_.workers_named(shard.workers);
    return workers.has_cores && workers.ids.size() > 1;
  };
  if (!mixes_kinds(best) || std::ranges::none_of(best.shards, is_on_many_cores)) return false;
  const std::optional<double> time = trial_of(best, budget);
  if (!time) return false;
  const double delay = *time / best.expected_step_us;
  crowding_.set(delay > mixing_margin ? delay : 1);
  calibration_.set_crowding(crowding_.value());
  return delay > mixing_margin;
}

/// dmda leaves a step where its weights are unless one task gains the cost of moving them, so its first choice must be
/// right. Probes flatter a core, whose cache they fit. A GPU's may date from when it was shared, so it is never ruled
/// out.
void Planner::try_whole_step_on_close_kinds(double budget) {
  const auto whole = std::ranges::find(candidates_, Shards{{batch_}}, &Plan::shards);
  if (whole == candidates_.end() || whole->grain != Grain::step || whole->memory) return;
  const double slowest = clear_loss * whole->expected_step_us;
  if (steps_in_trial * slowest > budget) return;

  const Engine& engine = workload_.engine();
  std::vector<int> kinds = workload_.kinds();
  std::erase_if(kinds, [&](int kind) { return engine.kinds()[kind].is_team; });
  if (kinds.size() < 2) return;

  const Cut cut = workload_.cut(Grain::step, whole->shards);
  if (cut.runs.size() > 1) return;
  std::vector<Plan> close;
  for (const int kind : kinds) {
    Plan plan = whole_step_on(kind, batch_);
    plan.expected_step_us = calibration_.cost(cut.work[0], Grain::step, kind);
    if (plan.expected_step_us < (engine.is_gpu(engine.kinds()[kind].workers[0]) ? INFINITY : slowest))
      close.push_back(std::move(plan));
  }
  if (close.size() < 2) return;
  for (const Plan& plan : close) {
    if (const std::optional<double> time = trial_of(plan, budget)) measurement_of(plan).set(*time);
  }
}

/// Runs the candidates in the order of their predictions, while they could still win and the budget lasts. A model
/// that is too large for the sandbox is left to the predictions.
void Planner::run_trials(double budget) {
  if (candidates_.size() < 2) return;
  const double first = candidates_[0].expected_step_us, second = candidates_[1].expected_step_us;
  if (second > clear_loss * first || steps_in_trial * (first + second) > budget) return;

  // A mix must beat the best plan without one, so that plan runs first.
  std::vector<Plan> order = candidates_;
  if (const auto unmixed = std::ranges::find_if_not(order, mixes_kinds); unmixed != order.end()) {
    std::rotate(order.begin(), unmixed, unmixed + 1);
  }
  const double end = working_time() + budget;
  double best = INFINITY;
  bool are_predictions_close = true;  // probes time calls one by one, and fused ones can be several times quicker
  for (const Plan& plan : order) {
    if (are_predictions_close && !(handicapped_time(plan) < contention * best)) break;
    const std::optional<double> time = trial_of(plan, end - working_time());
    if (!time) break;
    measurement_of(plan).set(*time);
    best = std::min(best, *time);
    are_predictions_close &= plan.expected_step_us < far_off * *time;
  }
}

/// A step's time; none if the budget or the sandbox is too small.
std::optional<double> Planner::trial_of(const Plan& plan, double budget) {
  if (steps_in_trial * plan.expected_step_us > budget) return std::nullopt;
  const Cut cut = workload_.cut(plan.grain, plan.shards);
  if (cut.overflows() || !Sandbox::can_hold(cut.runs)) return std::nullopt;
  Program program = sandbox_.compile(cut.runs, cut.in_team);
  seed(program, cut, plan.shards);
  sandbox_.warm_up(program);
  return sandbox_.time_steps(program, trial_duration);
}

/// A whole step starts from its times on a quiet machine, however slow an earlier run found a worker.
void Planner::seed(const Program& program, const Cut& cut, const Shards& shards) {
  calibration_.seed(program, cut);
  if (program.tasks.size() != 1 || shards.size() != 1 || cut.in_team) return;
  Task& task = *program.tasks[0];
  for (const int worker : task.candidates(workload_.engine())) {
    const int kind = workload_.engine().kind_of(worker, false);
    const double probed = calibration_.cost(cut.work[0], cut.grain, kind);
    const double tried = measurement_of(whole_step_on(kind, shards[0].samples)).value();
    // On a GPU, a trial that was slower than the probes was disturbed.
    task.quiet_us[kind] = std::isnan(tried) || (workload_.engine().is_gpu(worker) && tried > probed) ? probed : tried;
  }
  if (task.quiet_us.size() == 1) task.quiet_us.clear();
  for (const auto& [kind, time] : task.quiet_us) task.estimates[kind]->set(time);
}

Plan Planner::whole_step_on(int kind, Index samples) const {
  return {Grain::step, {{samples, workload_.engine().kinds()[kind].name}}};
}

Estimate& Planner::measurement_of(const Plan& plan) {
  return workload_.engine().history().at(hash_of(identity_, plan.settings(), place_ != nullptr),
                                         "step with " + plan.settings());
}

Program Planner::compile(Execution& execution, const Shards& shards, const Partition& partition) {
  Cut cut = workload_.cut(plan_.grain, shards, partition);
  for (Run& run : cut.runs) {
    if (const std::string name = place_ ? place_(run.name) : ""; !name.empty())
      run.workers = workload_.workers_named(name).ids;
  }
  std::optional<Plan::Memory> memory;
  if (cut.overflows()) {
    const Cut whole = std::move(cut);
    const MemoryPlan plan(workload_, whole, calibration_, updates_);
    cut = plan.cut();
    memory = plan.summary();
  }
  Program program = execution.compile(cut.runs, cut.in_team);
  if (memory) {
    program.host_transit_bytes = memory->host_transit;
    workload_.engine().profile().announce(to_string(*memory), memory->host_bytes());
  }
  program.step_time = std::isfinite(plan_.expected_step_us) ? plan_.expected_step_us : 0;
  seed(program, cut, shards);
  execution.prefetch(program);
  return program;
}

Planner::Record Planner::record() {
  Record record{&measurement_of(plan_), {calibration_.used().begin(), calibration_.used().end()}, tried_};
  record.timings.push_back(&crowding_);
  for (const Plan& plan : candidates_) record.timings.push_back(&measurement_of(plan));
  return record;
}

void Planner::Record::correct(double expected, double measured) const {
  // The cause may be a busy machine. Changing only this plan's figure would then favour its rivals for good.
  if (measured > far_off * expected || expected > far_off * measured) {
    std::ranges::for_each(timings, &Estimate::forget);
    tried->forget();
  }
  if (!step_time->known()) step_time->set(measured);
}

}  // namespace yoke::detail
