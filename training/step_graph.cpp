#include "yoke/training/step_graph.hpp"

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

std::size_t memory_of_all_devices(const Runtime& runtime) {
  const Engine& engine = *runtime.engine();
  std::map<unsigned, std::size_t> of_gpus;
  for (int id = 0; id < std::ssize(runtime.workers()); ++id) {
    if (runtime.workers()[id].device == Device::cuda) of_gpus[runtime.workers()[id].memory_node] = engine.memory_of(id);
  }
  std::size_t bytes = engine.host_memory();
  for (const auto& [node, memory] : of_gpus) bytes += memory;
  return bytes;
}

}  // namespace

void StepGraph::record(CallGraph& calls) const {
  const Cutting cutting{calls.fused(), calls.fused() && calls.shards() == 1 ? calls.samples(0).count : 0};
  std::unique_ptr<Graph>& known = graphs_[cutting];
  if (!known) {
    auto graph = std::make_unique<Graph>(options_);
    build_(*graph, cutting);
    optimize_step(*graph, cutting);
    known = std::move(graph);
  }
  lower(*known, calls);
}

void set_step(Graph& graph, const Tensor& counter) {
  graph.step = graph.leaf({{1}, DType::i64, Batching::shared}, counter);
}

Network apply_model(Graph& graph, const Model& model, const std::vector<Value>& inputs, IsFrozen is_frozen) {
  Network network(graph, model.architecture(), inputs, std::move(is_frozen));
  for (const ModelParameter& parameter : model.parameters()) {
    const Value value = network.find(parameter.name);
    if (value && value.type() == parameter.type) graph.bind(value, parameter.tensor);
  }
  for (const ModelParameter& parameter : network.parameters) {
    if (graph.tensor_of(network.find(parameter.name))) continue;
    throw InputError(fmt::format(
        "the model was made without a parameter {} of shape {}; its layers must declare the same ones each time",
        parameter.name, to_string(parameter.type.shape)));
  }
  return network;
}

void require_room(const Model& model, const Shape& batch, bool with_gradients, const PlanOptions& plan) {
  // Forced shards may take turns.
  const Index samples = !PlanSettings(plan).forces_shards() ? std::max<Index>(batch[0] / rank_count(), 1) : 1;
  const std::size_t memory = memory_of_all_devices(model.runtime());
  const double per_value = (with_gradients ? 2.0 : 1.0) * static_cast<double>(size_of(stored_type(model.precision())));
  for (const auto& [path, type, output] : Outline(model.architecture(), model.precision(), batch[1]).layers) {
    const double bytes = per_value * static_cast<double>(output.size()) * static_cast<double>(samples);
    if (bytes <= static_cast<double>(memory)) continue;
    throw Error(fmt::format(
        "out of memory: layer {} ({}) gives {} for each sample, so a batch of {} needs {}, and this "
        "machine has {}; use a smaller batch or layer",
        path, type, to_string(output), samples, format_bytes(static_cast<std::size_t>(bytes)), format_bytes(memory)));
  }
}

}  // namespace yoke::detail
