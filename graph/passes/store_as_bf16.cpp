#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "yoke/graph/operations/batch_norm.hpp"
#include "yoke/graph/operations/conv.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/optimize.hpp"

namespace yoke::detail {

// A node that changes gets a bf16 twin of its output, and a conversion back, which is pruned if all readers take the
// twin.
void store_images_as_bf16(Graph& graph) {
  std::unordered_set<int> normalised;
  for (const Node& node : graph.nodes) {
    if (node.as<op::BatchNorm>()) normalised.insert(node.inputs[0].id());
  }

  std::unordered_map<int, Value> twins;
  const auto has_twin = [&](const Value& value) { return twins.contains(value.id()); };
  const auto changes = [&](const Node& node) {
    if (node.as<op::Conv>()) return has_twin(node.inputs[0]) || normalised.contains(node.outputs[0].id());
    if (node.as<op::BatchNorm>()) return has_twin(node.inputs[0]);
    const auto* elementwise = node.as<op::Elementwise>();
    return elementwise && elementwise->is(Primitive::add) && std::ranges::all_of(node.inputs, has_twin);
  };

  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!changes(node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (Value& input : node.inputs) input = has_twin(input) ? twins[input.id()] : input;
    const Value wide = node.outputs[0];
    ValueType type = wide.type();
    type.dtype = DType::bf16;
    node.outputs[0] = twins[wide.id()] = graph.new_value(type);
    graph.nodes.push_back(node);
    graph.nodes.push_back({std::make_shared<op::Conversion>(), node.outputs, {wide}, node.origin});
  }
}

}  // namespace yoke::detail
