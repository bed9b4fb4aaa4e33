#include "yoke/training/replicas.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/exchange.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::detail {
namespace {

std::string checksum(std::string_view bytes) { return fmt::format("with checksum {:016x}", hash_of(bytes)); }

std::string describe(const Model& model) {
  const Architecture& architecture = model.architecture();
  if (!architecture.forward && !architecture.loss_function) return to_json(architecture);
  std::string shapes;
  for (const ModelParameter& parameter : model.parameters()) shapes += parameter.name + to_string(parameter.type.shape);
  return shapes;
}

Flags facts_of(const TrainingStep& step, const Dataset& data) {
  Flags facts;
  for (const auto& [flag, value] : recorded_flags({.precision = step.model.precision(), .train = step.options}))
    facts["--" + flag] = value;
  const auto targets = data.targets.bytes();
  facts["a model"] = checksum(describe(step.model));
  facts["a sample count of"] = std::to_string(data.size());
  facts["targets"] = checksum({reinterpret_cast<const char*>(targets.data()), targets.size()});
  return facts;
}

/// The handles that a step changes for good: weights, running statistics, the optimiser's state and the tallies.
std::vector<Tensor> state_of(const TrainingStep& step) {
  CallGraph graph(step.model.runtime(), {step.feed.batch()});
  step.record(graph);
  std::vector<Tensor> state;
  for (const auto& [call, shard] : graph.nodes()) {
    for (const auto& [tensor, access] : call.operands) {
      const std::shared_ptr<Storage>& storage = tensor.storage();
      if (shard == CallGraph::whole_batch && storage && access != Access::read &&
          storage->role() == Storage::Role::persistent && !std::ranges::count(state, storage, &Tensor::storage))
        state.emplace_back(storage, DType::u8, Shape{static_cast<Index>(storage->bytes())});
    }
  }
  return state;
}

}  // namespace

Replicas::Replicas(const TrainingStep& step, const Dataset& data)
    : step_(step), execution_(step.model.runtime().engine(), step.model.runtime().devices(), "replicas") {
  if (rank_count() == 1) return;
  require_same_on_all_ranks(facts_of(step, data));
  state_ = state_of(step);
}

void Replicas::run(const Plan& plan, Index steps_done, const GoOn& go_on,
                   const std::function<void(const GoOn&)>& run_steps) {
  if (rank_count() == 1) return run_steps(go_on);
  require_same_on_all_ranks({{"reached step", std::to_string(steps_done)}});
  // Devices round an update differently, and rank 0 may have been given other weights.
  copy_from(0);
  together("finishing its steps", [&] {
    run_steps([&](Index step) {
      const auto votes = gather("training", [&] { return !go_on || go_on(step) ? "" : "stop"; });
      return std::ranges::count(votes, "stop") == 0;
    });
  });
  // A rank that has all of a batch works without the others. The shortest batch is the one most likely to be so.
  const Feed& feed = step_.feed;
  const Partition shortest = partition_of(
      scaled_shards(plan.shards, feed.remainder() > 0 ? feed.remainder() : feed.batch()), rank(), rank_count());
  if (!shortest.needs_exchange()) copy_from(shortest.active()[0]);
}

void Replicas::copy_from(int source) {
  Program program;
  together("sharing the weights", [&] {
    std::vector<Run> runs;
    for (Call& message : broadcast(state_, source, rank(), rank_count()))
      runs.push_back({message.label, {std::move(message)}});
    program = execution_.compile(std::move(runs));
  });
  execution_.submit(program);
  execution_.wait();
}

}  // namespace yoke::detail
