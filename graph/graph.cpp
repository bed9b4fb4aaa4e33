#include "yoke/graph/graph.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

void check_size(const ValueType& type, const std::vector<Value>& inputs) {
  const Shape& shape = type.shape;
  if (shape.rank() >= Shape::max_rank) {
    throw InputError(fmt::format("shape {} has more than {} axes", to_string(shape), Shape::max_rank - 1));
  }
  // Doubles cannot overflow.
  if (!type.is_per_sample() || std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{}) < 0x1p31) return;
  throw InputError(fmt::format("one sample's output {} has 2^31 values or more; make the layer or its input {} smaller",
                               to_string(shape), inputs.empty() ? "" : to_string(inputs[0].shape())));
}

}  // namespace

std::string NodeOrigin::label() const {
  std::string text = layer;
  if (!last_layer.empty()) text.append("-").append(last_layer, last_layer.rfind('.') + 1);
  if (phase == Phase::forward) return text + ".forward";
  if (phase == Phase::backward) return text + ".backward";
  return phase == Phase::update ? text + ".update" : text;
}

NodeOrigin NodeOrigin::through(const NodeOrigin& last) const {
  NodeOrigin both = *this;
  both.last_layer = last.last_layer.empty() ? last.layer : last.last_layer;
  if (both.last_layer == layer) both.last_layer.clear();
  return both;
}

Value Graph::new_value(const ValueType& type) {
  values_.push_back({type});
  return {*this, value_count() - 1};
}

Value Graph::leaf(const ValueType& type, const Tensor& tensor) {
  const Value value = new_value(type);
  bind(value, tensor);
  return value;
}

const Node* Graph::writer(const Value& value) const {
  if (tensor_of(value)) return nullptr;
  const auto writes = [&](const Node& node) { return std::ranges::count(node.outputs, value.id(), &Value::id) > 0; };
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(), writes);
  return found == nodes.rend() ? nullptr : &*found;
}

const Node& Graph::add_node(std::shared_ptr<const Operation> operation, std::vector<Value> inputs,
                            std::vector<Value> outputs) {
  for (const Value& output : outputs) {
    if (!output) continue;
    check_size(output.type(), inputs);
    if (std::ranges::any_of(inputs, [&](const Value& input) { return follows_lengths(input); }))
      set_follows_lengths(output);
  }
  return nodes.emplace_back(Node{std::move(operation), std::move(inputs), std::move(outputs), origin});
}

}  // namespace yoke::detail
