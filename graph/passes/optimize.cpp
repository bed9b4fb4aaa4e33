#include "yoke/graph/passes/optimize.hpp"

#include <algorithm>
#include <ranges>

#include "yoke/graph/passes/fusion.hpp"

namespace yoke::detail {

void optimize_forward(Graph& graph, const Cutting& cutting, const std::vector<Value>& kept) {
  prune(graph.nodes, kept);
  if (cutting.fuses_layers) fuse(graph, cutting, kept, layer_rules());
  fuse(graph, cutting, kept, {elementwise_chain});
}

void optimize_step(Graph& graph, const Cutting& cutting) {
  prune(graph.nodes, {});
  if (cutting.fuses_layers) fuse(graph, cutting, {}, {plus_residual});
  fuse(graph, cutting, {}, {elementwise_chain});
  if (cutting.fuses_layers) fuse(graph, cutting, {}, kernel_rules());
}

std::unordered_set<int> computed_from(const Graph& graph, const std::vector<Value>& given) {
  std::unordered_set<int> known{Value().id()};
  for (const Value& value : given) known.insert(value.id());
  for (const Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, [&](const Value& input) { return known.contains(input.id()); })) continue;
    for (const Value& output : node.outputs) known.insert(output.id());
  }
  return known;
}

void prune(std::vector<Node>& nodes, const std::vector<Value>& kept) {
  std::unordered_set<int> needed;
  for (const Value& value : kept) needed.insert(value.id());
  const auto is_needed = [&](const Value& value) { return value && needed.contains(value.id()); };
  for (Node& node : std::views::reverse(nodes)) {
    if (node.operation->has_effect() || std::ranges::any_of(node.outputs, is_needed)) {
      for (const Value& input : node.inputs) needed.insert(input.id());
    } else {
      node.operation = nullptr;
    }
  }
  std::erase_if(nodes, [](const Node& node) { return !node.operation; });
}

}  // namespace yoke::detail
