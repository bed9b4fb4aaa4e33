#include <algorithm>
#include <iterator>
#include <set>

#include <fmt/core.h>

#include "yoke/graph/passes/optimize.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::detail {
namespace {

/// Leaves open the extents of `shape` that differ in `other`.
void open_where_different(Shape& shape, const Shape& other) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] == other[axis] ? shape[axis] : any_steps;
}

/// Operations know only fixed shapes, so an open number of steps is tried out with two.
Outline for_any_steps(const Architecture& architecture, const Graph::Options& options,
                      const std::vector<Shape>& samples) {
  constexpr Index steps = 1024;
  const auto tried_with = [&](Index count) {
    std::vector<Shape> fixed = samples;
    for (Shape& shape : fixed) shape[0] = shape[0] == any_steps ? count : shape[0];
    try {
      return Outline(architecture, options, fixed);
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{} (the input has no fixed number of steps, and {} were tried)", error.what(), count));
    }
  };
  Outline outline = tried_with(steps);
  const Outline longer = tried_with(2 * steps);
  if (outline.layers.size() != longer.layers.size() || outline.parameters.size() != longer.parameters.size() ||
      outline.outputs.size() != longer.outputs.size()) {
    throw InputError("the model's layers depend on the number of steps, so fix that in its input");
  }
  const auto refuse = [](const std::string& path, std::string_view type) {
    throw LayerError(path, type,
                     "its input has no fixed number of steps, and the number of its features or weights would follow "
                     "them; fix it in the model's input, or reduce the sequence with a recurrent layer first");
  };
  for (std::size_t i = 0; i < outline.layers.size(); ++i) {
    auto& [path, type, output] = outline.layers[i];
    open_where_different(output, longer.layers[i].output);
    if (output == Shape{any_steps}) refuse(path, type);
  }
  for (std::size_t i = 0; i < outline.parameters.size(); ++i) {
    const ModelParameter& parameter = outline.parameters[i];
    if (parameter.type == longer.parameters[i].type) continue;
    const auto layer = std::ranges::find(outline.layers, parameter.layer, &Outline::Entry::path);
    refuse(parameter.layer, layer == outline.layers.end() ? "parameter" : layer->type);
  }
  for (std::size_t i = 0; i < outline.outputs.size(); ++i) open_where_different(outline.outputs[i], longer.outputs[i]);
  return outline;
}

}  // namespace

Outline::Outline(const Architecture& architecture, const Graph::Options& options, std::vector<Shape> samples) {
  if (samples.empty())
    std::ranges::transform(architecture.named_inputs(), std::back_inserter(samples), &NamedInput::shape);
  if (std::ranges::any_of(samples, [](const Shape& shape) { return shape[0] == any_steps; })) {
    *this = for_any_steps(architecture, options, samples);
    return;
  }
  Graph graph(options);
  graph.step = graph.new_value({{1}, DType::i64, Batching::shared});
  std::vector<Value> inputs;
  inputs.reserve(samples.size());
  for (const Shape& shape : samples) inputs.push_back(graph.new_value({shape, graph.real()}));
  Network network(graph, architecture, inputs);
  for (const Value& output : network.outputs) outputs.push_back(output.shape());
  for (const Network::Applied& layer : network.layers) layers.push_back({layer.path, layer.type, layer.output.shape()});
  parameters = std::move(network.parameters);
  has_own_codelets = network.has_own_codelets;
  gives_probabilities = static_cast<bool>(network.logits);

  const std::unordered_set<int> of_inputs = computed_from(graph, inputs);
  for (const PositionRange& range : graph.ranges) {
    if (range.noun == "token" && of_inputs.contains(range.positions.id()) && range.positions.type().is_per_sample())
      tokens = tokens == 0 ? range.end : std::min(tokens, range.end);
  }

  prune(graph.nodes, network.outputs);
  std::set<int> read;
  for (const Node& node : graph.nodes) std::ranges::transform(node.inputs, std::inserter(read, read.end()), &Value::id);
  for (ModelParameter& parameter : parameters) parameter.is_read = read.contains(network.find(parameter.name).id());
}

}  // namespace yoke::detail
