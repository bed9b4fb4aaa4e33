#include "yoke/graph/passes/differentiate.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/reduce.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

/// Undoes the broadcasting of `value` in its gradient, and gives that the value's layout and type.
Value conform(const Value& gradient, const Value& value) {
  const ValueType& type = value.type();
  const bool over_batch = gradient.type().is_per_sample() && !type.is_per_sample();
  return convert(sum_to(gradient, type.shape, over_batch), type.layout, type.dtype);
}

/// The floating-point values that depend on a variable.
std::unordered_set<int> dependents_of(const std::vector<Value>& variables, std::span<const Node> nodes) {
  std::unordered_set<int> dependents;
  for (const Value& variable : variables) {
    if (variable) dependents.insert(variable.id());
  }
  for (const Node& node : nodes) {
    if (std::ranges::none_of(node.inputs, [&](const Value& input) { return dependents.contains(input.id()); }))
      continue;
    for (const Value& output : node.outputs) {
      if (output && is_floating(output.dtype())) dependents.insert(output.id());
    }
  }
  return dependents;
}

}  // namespace

EmitBackward op::Backward::emit(Emitter& emitter) const {
  emitter.lowering().backward_of(emitter.node().inputs[1])(emitter, emitter.input(0));
  return {};
}

std::vector<Value> Operation::vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const {
  std::vector<Value> gradients(node.inputs.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (wanted[i]) gradients[i] = dy.graph().new_value(gradient_type(node.inputs[i].type()));
  }
  dy.graph().add_node(std::make_shared<op::Backward>(backward_takes_residual()), {dy, node.outputs[0]}, gradients);
  return gradients;
}

std::vector<Value> differentiate(Graph& graph, const std::vector<Seed>& seeds, const std::vector<Value>& variables,
                                 std::size_t first) {
  const std::size_t end = graph.nodes.size();
  const auto dependents = dependents_of(variables, std::span(graph.nodes).subspan(first));
  std::unordered_map<int, Value> gradients;
  const auto accumulate = [&](const Value& value, const Value& gradient) {
    const Value term = conform(gradient, value);
    Value& sum = gradients[value.id()];
    sum = sum ? apply(graph, Primitive::add, {sum, term}, value.dtype()) : term;
  };

  for (const auto& [value, gradient] : seeds) {
    if (dependents.contains(value.id())) accumulate(value, gradient);
  }
  for (std::size_t position = end; position-- > first;) {
    const Node node = graph.nodes[position];  // a copy, since adding nodes moves them
    if (node.outputs.empty() || !gradients.contains(node.outputs[0].id())) continue;
    std::vector<bool> wanted;
    wanted.reserve(node.inputs.size());
    for (const Value& input : node.inputs) wanted.push_back(dependents.contains(input.id()));
    if (std::ranges::count(wanted, true) == 0) continue;

    graph.origin = node.origin;
    graph.origin.phase = Phase::backward;
    const std::vector<Value> of_inputs = node.operation->vjp(node, gradients[node.outputs[0].id()], wanted);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] && of_inputs[i]) accumulate(node.inputs[i], of_inputs[i]);
    }
  }

  std::vector<Value> of_variables;
  of_variables.reserve(variables.size());
  for (const Value& variable : variables) of_variables.push_back(gradients[variable.id()]);
  return of_variables;
}

}  // namespace yoke::detail
