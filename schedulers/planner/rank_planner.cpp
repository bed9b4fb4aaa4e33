#include "yoke/schedulers/planner/rank_planner.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <utility>

#include <nlohmann/json.hpp>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

using nlohmann::json;

constexpr std::string_view topic = "planning";
/// In microseconds: between two chances to stop, and for one round of a trial.
constexpr double group_time = 10'000;
/// A longer step is not tried: it would delay the start, and has the time to hide its messages in.
constexpr double longest_trial_step = 100'000;
/// JSON has no infinity.
constexpr double never = 1e15;

std::vector<json> gather_json(const std::function<json()>& action) {
  std::vector<json> results;
  for (const std::string& text : gather(topic, [&] { return action().dump(); })) results.push_back(json::parse(text));
  return results;
}

int steps_in_group(const Plan& plan) {
  return static_cast<int>(std::clamp(std::ceil(group_time / plan.expected_step_us), 1.0, 1000.0));
}

std::uint64_t hardware_of(const Workload& workload) {
  Hash hash;
  for (const int index : workload.kinds()) {
    const WorkerKind& kind = workload.engine().kinds()[index];
    hash.add(kind.hardware).add(kind.workers.size());
  }
  return hash.value();
}

}  // namespace

RankPlanner::RankPlanner(const Workload& workload, Index batch, PlanSettings settings, double trial_budget)
    : workload_(workload), batch_(batch), settings_(std::move(settings)), trial_budget_(trial_budget) {
  const Engine::Awake awake(workload.engine());
  const std::string setting = decided_by_rank_0(topic, [&] { return settings_.shards; });
  if (const auto forced = parse_shards(setting, batch)) {
    const Shards all = dealt_to_ranks(*forced, rank_count());
    const Plan own{.shards = shards_of_rank(rank(), all)};
    candidates_ = {plan_shares(partition_of(all, rank(), rank_count()).samples[rank()],
                               own.shards.empty() ? "1" : own.shards_setting(), shared_)};
    chosen_ = &*shared_;
  } else {
    plan_by_speed();
  }
  candidates_[0].steps_per_task = steps_in_group(candidates_[0]);
}

void RankPlanner::plan_by_speed() {
  Sandbox sandbox(workload_.runtime);
  SandboxTimer timer(workload_.runtime, sandbox);
  Calibration calibration(workload_, timer, divide_up(batch_, rank_count()));
  const std::vector<RankSpeed> speeds = gather_speeds(calibration);
  const std::vector<Index> shares =
      json::parse(decided_by_rank_0(topic, [&] { return json(balanced_shares(speeds, batch_)).dump(); }));
  Plan& shared = candidates_.emplace_back(plan_shares(shares[rank()], "auto", shared_));
  chosen_ = &*shared_;
  if (!Partition{rank(), shares}.needs_exchange() || shared.expected_step_us > longest_trial_step) return;
  if (!Sandbox::can_hold(workload_.cut(Grain::step, {{1}}).runs)) return;

  shared.expected_step_us = try_out(shared, sandbox, calibration);
  shared.was_measured = true;
  const auto fastest = std::ranges::min_element(speeds, {}, [&](const RankSpeed& speed) { return speed.at(batch_); });
  if (fastest->at(batch_) >= shared.expected_step_us) return;
  candidates_.push_back(plan_shares(fastest - speeds.begin() == rank() ? batch_ : 0, "auto", alone_));
  if (candidates_[1].expected_step_us >= candidates_[0].expected_step_us) return;
  std::swap(candidates_[0], candidates_[1]);
  chosen_ = &*alone_;
}

std::vector<RankSpeed> RankPlanner::gather_speeds(Calibration& calibration) const {
  const std::vector<json> reports = gather_json([&] {
    RankSpeed speed;
    for (Index samples = 1; !speed.contains(batch_); samples = std::min(2 * samples, batch_)) {
      const std::vector<BatchSplit> splits = candidate_splits(workload_, calibration, samples);
      speed[samples] = std::min(std::ranges::min(splits, {}, &BatchSplit::least_time).least_time, never);
    }
    return json{{"hardware", hardware_of(workload_)}, {"speed", speed}};
  });
  // What differs between equal ranks is noise, which would make their shares unequal for a whole run.
  std::map<std::uint64_t, RankSpeed> best;
  for (const json& report : reports) {
    const RankSpeed speed = report["speed"];
    RankSpeed& known = best.try_emplace(report["hardware"], speed).first->second;
    if (speed.at(batch_) < known.at(batch_)) known = speed;
  }
  std::vector<RankSpeed> speeds(reports.size());
  std::ranges::transform(reports, speeds.begin(), [&](const json& report) { return best[report["hardware"]]; });
  return speeds;
}

Plan RankPlanner::plan_shares(Index own_samples, const std::string& own_setting,
                              std::optional<Planner>& planner) const {
  const std::vector<json> reports = gather_json([&] {
    // A rank without samples still updates its weights.
    const Plan& own =
        planner
            .emplace(workload_, std::max<Index>(own_samples, 1),
                     PlanOptions{settings_.grain, own_setting, settings_.place, settings_.updates}, trial_budget_)
            .plan();
    return json{{"samples", own_samples},
                {"grain", own.grain},
                {"shards", own.shards_setting()},
                {"time", std::min(own.expected_step_us, never)}};
  });
  Plan plan;
  for (int other = 0; other < rank_count(); ++other) {
    const json& report = reports[other];
    if (report["samples"] == 0) continue;
    if (plan.shards.empty()) plan.grain = report["grain"];
    const auto shards = parse_shards(report["shards"].get<std::string>(), report["samples"]);
    std::ranges::copy(on_rank(other, shards.value_or(Shards{})), std::back_inserter(plan.shards));
    plan.expected_step_us = std::max<double>(plan.expected_step_us, report["time"]);
  }
  return plan;
}

/// The microseconds per step. Every rank must run the same number of steps, so none decides that from its own clock.
double RankPlanner::try_out(const Plan& plan, Sandbox& sandbox, Calibration& calibration) const {
  constexpr int rounds = 3, most_steps = 16;
  Program program;
  together(topic, [&] {
    const Shards own = shards_of_rank(rank(), plan.shards);
    const Cut cut = workload_.cut(chosen_->plan().grain, own, partition_of(plan.shards, rank(), rank_count()));
    program = sandbox.compile(cut.runs, cut.in_team);
    calibration.seed(program, cut);
  });
  for (int step = 0; step < Program::cold_steps; ++step) together(topic, [&] { sandbox.run(program, 1); });
  double best = INFINITY;
  for (int round = 0; round < rounds; ++round) {
    const std::vector<json> times =
        gather_json([&] { return sandbox.run(program, std::min(steps_in_group(plan), most_steps)); });
    best = std::min<double>(best, std::ranges::max(times));
  }
  return best;
}

Program RankPlanner::compile(Execution& execution, Index batch) {
  const Shards all = scaled_shards(plan().shards, batch), own = shards_of_rank(rank(), all);
  const Partition partition = partition_of(all, rank(), rank_count());
  return own.empty() && !partition.needs_exchange() ? Program{} : chosen_->compile(execution, own, partition);
}

}  // namespace yoke::detail
