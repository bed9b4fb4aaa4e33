#include "yoke/experiments/explain/explain.hpp"

#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

using Machine = Explanation::Machine;
using Variables = std::map<std::string, std::string>;

/// The search for the winning batch does not double a step that is longer than this.
constexpr double longest_step = 100'000;

struct Survey {
  Machine machine;
  std::size_t workers;
  double start_time;
  Settings settings;
};

Survey survey() {
  const Stopwatch watch;
  auto runtime = std::make_optional<Runtime>();
  Survey found{runtime->emulated()          ? Machine::emulated
               : runtime->has(Device::cuda) ? Machine::gpu
                                            : Machine::cores,
               runtime->workers().size(), watch.microseconds(), runtime->engine()->settings()};
  const std::weak_ptr<Engine> engine = runtime->engine();
  runtime.reset();
  if (!engine.expired()) throw Error("explain restarts StarPU, so no Runtime, Model or Tensor may exist meanwhile");
  return found;
}

/// The variables that take a choice away from Yoke, each with the value that gives it back.
Variables overrides(const Settings& settings) {
  const PlanSettings plan(PlanOptions{});
  Variables freed;
  if (settings.scheduler != "dmda") freed["STARPU_SCHED"] = "dmda";
  if (settings.cpu_workers.count == 0) freed["STARPU_NCPU"] = "";
  if (plan.grain != Grain::automatic) freed["YOKE_GRAIN"] = "auto";
  if (plan.forces_shards()) freed["YOKE_SHARDS"] = "auto";
  if (plan.updates != Devices::all) freed["YOKE_UPDATES"] = "auto";
  return freed;
}

std::vector<Arrangement> device_choices(const Survey& found) {
  if (found.workers == 1 && found.machine != Machine::gpu) return {{"one core"}};
  if (found.machine == Machine::cores) return {{"one core", {{"STARPU_NCPU", "1"}}}, {"all cores"}};
  const auto device = [](const std::string& name, Variables variables) {
    return Arrangement{name, std::move(variables), {}, "the " + name};
  };
  const Arrangement both{.name = "both", .phrase = "both devices"};
  if (found.machine == Machine::gpu)
    return {device("CPU", {{"STARPU_NCUDA", "0"}}), device("GPU", {{"STARPU_NCPU", "0"}}), both};
  const std::span<const double> factors = found.settings.slowdowns;
  const auto emulating = [](std::span<const double> some) {
    return Variables{{"YOKE_EMULATE", fmt::format("{}", fmt::join(some, ","))}};
  };
  return {device("emulated CPU", emulating(factors.first(factors.size() - 1))),
          device("emulated GPU", emulating(factors.last(1))), both};
}

std::vector<Arrangement> arrangements(const Survey& found, const PlanOptions& plan) {
  std::vector<Arrangement> all = device_choices(found);
  const Variables freed = overrides(found.settings);
  for (Arrangement& arrangement : all) arrangement.variables.insert(freed.begin(), freed.end());
  if (!freed.empty() || plan.grain || plan.shards || plan.place || plan.updates)
    all.push_back({"as set", {}, plan, "your settings"});
  return all;
}

}  // namespace

std::optional<Index> Explanation::winning_batch() const {
  std::optional<Index> smallest;
  for (const auto& [size, race] : races | std::views::reverse) {
    if (!race.challenger_wins()) break;
    smallest = size;
  }
  return smallest;
}

Explanation explain(const Architecture& architecture, const ExplainOptions& options) {
  if (options.run_steps < 1) throw InputError("a training has at least one step");
  const Survey found = survey();
  const std::vector<Arrangement> all = arrangements(found, options.plan);
  const auto run = [&](const Arrangement& arrangement, Index batch) {
    if (options.progress) options.progress(fmt::format("measuring {} at batch {}", arrangement.name, batch));
    if (options.measure) return options.measure(arrangement, batch);
    return measure(arrangement, architecture, options.precision, batch, found.start_time);
  };

  Explanation result{found.machine, options.batch, options.run_steps};
  for (const Arrangement& arrangement : all) result.measurements.push_back(run(arrangement, options.batch));
  if (device_choices(found).size() == 1) return result;

  // Halves the batch while the challenger wins, or doubles it while it does not.
  Explanation::Race race = result.races[options.batch] = {result.measurements[0].step, result.measurements[1].step};
  const bool wins = race.challenger_wins();
  for (Index batch = options.batch; race.challenger_wins() == wins;) {
    batch = wins ? batch / 2 : batch * 2;
    const bool too_large =
        batch > options.largest_batch || std::max(race.baseline.median, race.challenger.median) > longest_step;
    if (wins ? batch == 0 : too_large) break;
    try {
      race = {run(all[0], batch).step, run(all[1], batch).step};
    } catch (const Error& error) {  // memory, or a layer that needs more samples
      if (options.progress) options.progress(fmt::format("batch {} cannot run: {}", batch, error.what()));
      break;
    }
    result.races[batch] = race;
  }
  return result;
}

}  // namespace yoke::detail
