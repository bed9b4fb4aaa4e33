#include "yoke/training/step_graph.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

/// The fewest samples that a plan might have in memory together.
Index samples_at_once(const Runtime& runtime, Index batch, const PlanSettings& plan) {
  if (rank_count() > 1) return 1;
  if (const auto forced = parse_shards(plan.shards, batch))
    return std::ranges::max(*forced, {}, &Plan::Shard::samples).samples;
  return runtime.engine()->smallest_gpu(runtime.devices()) ? 1 : batch;  // shards take turns only on a GPU
}

std::size_t largest_memory(const Runtime& runtime) {
  std::size_t bytes = runtime.engine()->host_memory();
  for (int id = 0; id < std::ssize(runtime.workers()); ++id) bytes = std::max(bytes, runtime.engine()->memory_of(id));
  return bytes;
}

}  // namespace

void StepGraph::record(CallGraph& calls) const {
  const Cutting cutting{calls.fused(), calls.fused() && calls.shards() == 1 ? calls.samples(0).count : 0,
                        calls.overflows()};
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
  bind_parameters(network, model);
  return network;
}

void bind_parameters(const Network& network, const Model& model) {
  Graph& graph = network.graph;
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
}

Shape checked_output(const Model& model, const std::vector<Shape>& samples, Index batch, bool training,
                     const PlanOptions& plan) {
  const Outline outline(model.architecture(), {model.precision(), training}, samples);
  const Index at_once = samples_at_once(model.runtime(), batch, plan);
  const std::size_t memory = largest_memory(model.runtime());
  const double per_value = (training ? 2.0 : 1.0) * static_cast<double>(size_of(stored_type(model.precision())));
  for (const auto& [path, type, output] : outline.layers) {
    const double bytes = per_value * static_cast<double>(output.size()) * static_cast<double>(at_once);
    if (bytes <= static_cast<double>(memory)) continue;
    throw Error(fmt::format(
        "out of memory: layer {} ({}) gives {} for each sample, which for {} at once needs {}, and no device has more "
        "than {}; use a smaller batch or layer",
        path, type, to_string(output), at_once, format_bytes(static_cast<std::size_t>(bytes)), format_bytes(memory)));
  }
  return outline.outputs[0];
}

}  // namespace yoke::detail
