#include "yoke/experiments/explain/verdict.hpp"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "yoke/experiments/report/markup.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

using Finding = std::optional<std::string>;

/// Another arrangement must be this much quicker to be worth a setting.
constexpr double margin = 1.05;

const std::string& named(const Measurement& measurement) { return measurement.arrangement.phrase; }

Finding slow_start(const Explanation& explanation) {
  const Index steps = explanation.run_steps;
  if (!explanation.races.empty() && explanation.races.at(explanation.batch).challenger_wins()) {
    const Measurement &baseline = explanation.measurements[0], &challenger = explanation.measurements[1];
    if (challenger.run_time(steps) > baseline.run_time(steps)) {
      return fmt::format(
          "Steps are quicker on {} than on {}, but start-up takes {} longer, which pays off only after {:.0f} steps.",
          named(challenger), named(baseline), format_time(challenger.startup - baseline.startup),
          std::ceil((challenger.startup - baseline.startup) / (baseline.step.median - challenger.step.median)));
    }
  }
  const Measurement& used = explanation.measurements.back();
  if (used.startup < used.run_time(steps) / 2) return std::nullopt;
  return fmt::format("Start-up takes {}, more than all {} steps together ({}). Do more work in each process.",
                     format_time(used.startup), steps, format_time(steps * used.step.median));
}

Finding many_transfers(const Explanation& explanation) {
  const Measurement& used = explanation.measurements.back();
  // Small copies come with small tasks, which are then the cause.
  if (used.split.transfers < std::max(used.split.compute / 2, used.split.scheduling / 4)) return std::nullopt;
  return fmt::format(
      "With {}, transfers take {} of each step against {} of compute: a step moves {} between devices. "
      "Keep neighbouring layers and their weights on one device.",
      named(used), format_time(used.split.transfers), format_time(used.split.compute),
      format_bytes(std::llround(used.bytes_per_step)));
}

/// StarPU needs some microseconds for a task. Far more means that the operating system kept the worker off its core.
bool lacks_cores(const Measurement& used) {
  constexpr double longest_scheduling = 100;
  return used.split.scheduling * used.mean_task > longest_scheduling * used.split.compute;
}

Finding tiny_tasks(const Explanation& explanation) {
  constexpr double short_task = 100;
  constexpr double launch = 20;  // a GPU's task lasts nearly this long even if it does nothing
  const Measurement& used = explanation.measurements.back();
  const bool drowned =
      used.median_task < short_task && used.split.scheduling > used.split.compute / 2 && !lacks_cores(used);
  if (!drowned && used.mean_task >= launch) return std::nullopt;
  return fmt::format(
      "With {}, the tasks are tiny: a step has {:.0f}, typically of {}, and scheduling them takes {} against {} of "
      "compute. Use fewer and larger tasks: step grain, fewer shards or a larger batch.",
      named(used), std::ceil(used.tasks_per_step), format_time(used.median_task), format_time(used.split.scheduling),
      format_time(used.split.compute));
}

Finding small_batch(const Explanation& explanation) {
  const auto winning = explanation.winning_batch();
  if (!winning || *winning <= explanation.batch) return std::nullopt;
  const Measurement &baseline = explanation.measurements[0], &challenger = explanation.measurements[1];
  return fmt::format(
      "A batch of {} is too small for {}: a step takes {} there and {} on {}. The gain starts at --batch {}.",
      explanation.batch, named(challenger), format_time(challenger.step.median), format_time(baseline.step.median),
      named(baseline), *winning);
}

Finding busy_machine(const Explanation& explanation) {
  const Measurement& used = explanation.measurements.back();
  if (!lacks_cores(used) || used.split.scheduling < used.split.compute / 2) return std::nullopt;
  return fmt::format(
      "With {}, ready tasks stand for {} of each step, far longer than scheduling takes. The workers probably "
      "share cores with each other or with other programs; try a lower STARPU_NCPU.",
      named(used), format_time(used.split.scheduling));
}

Finding idle_workers(const Explanation& explanation) {
  const Measurement& used = explanation.measurements.back();
  if (used.split.waiting <= used.split.compute) return std::nullopt;
  return fmt::format(
      "With {}, workers wait for each other for {} of each step and compute for {}: the work is uneven, or one "
      "long chain. Shards that suit the workers' speeds would keep them busy.",
      named(used), format_time(used.split.waiting), format_time(used.split.compute));
}

std::string compute_bound(const Measurement& used) {
  return fmt::format(
      "With {}, compute takes {:.0f}% of each step, and no schedule of these tasks could be more than {:.2f} "
      "times as fast.",
      named(used), 100 * used.split.compute / used.mean_step, std::max(used.mean_step / used.bound.value(), 1.0));
}

Finding slower_challenger(const Explanation& explanation) {
  if (explanation.races.empty() || explanation.winning_batch()) return std::nullopt;
  const Measurement &baseline = explanation.measurements[0], &challenger = explanation.measurements[1];
  return fmt::format(
      "No batch up to {} was clearly quicker on {}, where a step's compute takes {} and all else {}, against {} "
      "in all on {}.",
      explanation.races.rbegin()->first, named(challenger), format_time(challenger.split.compute),
      format_time(challenger.split.transfers + challenger.split.scheduling + challenger.split.waiting),
      format_time(baseline.mean_step), named(baseline));
}

/// The arrangement in use, unless another would clearly finish sooner.
std::size_t quickest(const Explanation& explanation) {
  const auto& all = explanation.measurements;
  const auto time = [&](const Measurement& measurement) {
    return measurement.run_time(explanation.run_steps) * (&measurement == &all.back() ? 1 : margin);
  };
  return std::ranges::min_element(all, {}, time) - all.begin();
}

std::string advice(const Explanation& explanation, const Measurement& best) {
  const Measurement& used = explanation.measurements.back();
  const std::string run = fmt::format("{} steps of {} samples would take {}", explanation.run_steps, explanation.batch,
                                      format_time(best.run_time(explanation.run_steps)));
  if (&best == &used)
    return fmt::format("Change nothing: on {}, {}, and nothing else was clearly quicker.", named(best), run);
  std::string setting = best.arrangement.setting();
  const PlanOptions& forced = used.arrangement.plan;
  if (forced.grain || forced.shards || forced.place)
    setting += setting.empty() ? "the automatic plan" : " and the automatic plan";
  return fmt::format("Use {}: on {}, {} instead of {}.", setting, named(best), run,
                     format_time(used.run_time(explanation.run_steps)));
}

}  // namespace

std::string_view to_string(Cause cause) {
  constexpr std::array names{"start-up",     "transfers", "tiny tasks", "small batch",
                             "busy machine", "waiting",   "compute"};
  return names.at(static_cast<std::size_t>(cause));
}

Verdict judge(const Explanation& explanation) {
  const std::pair<Cause, Finding> candidates[] = {
      {Cause::startup, slow_start(explanation)},        {Cause::transfers, many_transfers(explanation)},
      {Cause::tiny_tasks, tiny_tasks(explanation)},     {Cause::small_batch, small_batch(explanation)},
      {Cause::busy_machine, busy_machine(explanation)}, {Cause::waiting, idle_workers(explanation)}};
  Verdict verdict{.cause = Cause::compute, .best = quickest(explanation)};
  for (const auto& [cause, finding] : candidates) {
    if (finding && verdict.findings.empty()) verdict.cause = cause;
    if (finding) verdict.findings.push_back(*finding);
  }
  if (verdict.findings.empty()) verdict.findings.push_back(compute_bound(explanation.measurements.back()));
  if (const Finding finding = slower_challenger(explanation)) verdict.findings.push_back(*finding);
  verdict.advice = advice(explanation, explanation.measurements[verdict.best]);
  return verdict;
}

std::string format_time(double microseconds) {
  if (microseconds < 1e3) return format_number(microseconds) + " us";
  return microseconds < 1e6 ? format_number(microseconds / 1e3) + " ms" : format_number(microseconds / 1e6) + " s";
}

}  // namespace yoke::detail
