#include "graph/described_graph.hpp"

#include <cmath>
#include <numeric>

#include "support/values.hpp"
#include "yoke/layers/listed_calls.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::test {
namespace {

using NamedValues = std::map<std::string, Value>;

/// A linear congruential sequence that starts at the key's FNV-1a hash.
Values noise(const std::string& key, Index count) {
  std::uint64_t state = 0xcbf29ce484222325;
  for (const unsigned char byte : key) state = (state ^ byte) * 0x100000001b3;
  Values values(count);
  for (double& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = static_cast<double>(state >> 11) * 0x1p-52 - 1;
  }
  return values;
}

/// The fixture spells a few operations in its own way.
Value apply_node(Json node, Scope& scope, const NamedValues& values) {
  if (node[0] == "gt" || node[0] == "ge") std::swap(node[1], node[2]);
  if (node[0] == "concat") node = {node[0], Json(node.begin() + 2, node.end()), node[1]};
  const std::map<std::string, std::string> spellings{
      {"lt", "less"}, {"le", "less_equal"}, {"gt", "less"}, {"ge", "less_equal"}, {"eq", "equal"}};
  if (spellings.contains(node[0])) node[0] = spellings.at(node[0]);
  return detail::apply_listed_call(node, scope, [&](const std::string& name) { return values.at(name); });
}

std::vector<Value> values_from(int first, const Json& names, const NamedValues& values) {
  std::vector<Value> all;
  for (int position = first; position < std::ssize(names); ++position) all.push_back(values.at(names[position]));
  return all;
}

std::string name_of_node(std::size_t position) { return "%" + std::to_string(position); }

std::vector<Value> forward(const Json& graph, Scope& scope, const std::vector<Value>& inputs) {
  NamedValues values;
  const auto evaluate = [&](const Json& node) {
    const std::string kind = node[0];
    if (kind == "input") return inputs.at(node[1]);
    if (kind == "constant") return scope.constant(data_of(graph, node[1], shape_of(node[2]), node[3]));
    if (kind == "parameter")
      return node.size() == 2 ? scope.parameter(node[1]) : scope.parameter(node[1], shape_of(node[2]), {});
    if (kind != "layer") return apply_node(node, scope, values);
    const Layer layer = parse_model(Json{{"layers", Json::array({node[2]})}}.dump()).layers.at(0);
    return scope(node[1], layer, values_from(3, node, values));
  };
  for (std::size_t i = 0; i < graph["loss_start"]; ++i) values[name_of_node(i)] = evaluate(graph["nodes"][i]);
  return values_from(0, graph["outputs"], values);
}

Value loss(const Json& graph, const std::vector<Value>& outputs, const Value& target) {
  NamedValues values;
  for (std::size_t i = 0; i < outputs.size(); ++i) values[graph["outputs"][i]] = outputs[i];
  const Json& nodes = graph["nodes"];
  // A loss has no scope, and its operations need one only for its graph.
  detail::Network network(outputs[0].graph(), {.forward = [](Scope&, const std::vector<Value>& all) { return all; }},
                          outputs);
  outputs[0].graph().origin.layer = "loss";
  Scope scope(network, "");
  for (std::size_t i = graph["loss_start"]; i < nodes.size(); ++i)
    values[name_of_node(i)] = nodes[i][0] == "target" ? target : apply_node(nodes[i], scope, values);
  return values.at(name_of_node(nodes.size() - 1));
}

}  // namespace

Architecture architecture_of(const Json& graph) {
  Architecture architecture;
  for (const Json& input : graph["inputs"])
    architecture.inputs.push_back({"x" + std::to_string(architecture.inputs.size()), shape_of(input["shape"])});
  architecture.forward = std::bind_front(forward, std::cref(graph));
  if (graph.contains("loss")) {
    architecture.loss = graph["loss"] == "mse" ? Loss::mse : graph["loss"] == "bce" ? Loss::bce : Loss::cross_entropy;
  } else {
    architecture.loss_function = std::bind_front(loss, std::cref(graph));
  }
  return architecture;
}

std::set<std::string> described_operations() {
  // clang-format off
  return {"add", "subtract", "multiply", "divide", "lt", "le", "gt", "ge", "eq", "negative",
          "abs", "sign", "square", "sqrt", "rsqrt", "exp", "log", "log1p", "sin", "cos", "erf", "pow", "maximum",
          "minimum", "where", "clamp", "relu", "leaky_relu", "sigmoid", "tanh", "silu", "softplus", "gelu", "gelu_tanh",
          "softmax", "log_softmax", "sum", "mean", "amax", "amin", "matmul", "linear",
          "reshape", "permute", "transpose", "broadcast_to", "detach", "slice", "concat", "pad", "take", "gather",
          "scatter_add", "conv1d", "conv2d", "conv_transpose2d", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d",
          "adaptive_max_pool2d", "interpolate", "layer_norm", "rms_norm", "group_norm",
          "cross_entropy", "mse_loss", "l1_loss", "bce_with_logits"};
  // clang-format on
}

Array data_of(const Json& graph, const std::string& name, const Shape& shape, int classes) {
  Values values = noise(graph["seed"].dump() + " " + name, shape.size());
  if (classes == 0) return {shape, values};
  for (double& value : values) value = std::floor((value + 1) / 2 * classes);
  return Array(shape, values).converted(DType::i32);
}

Shape shape_of(const Json& extents) { return Shape(extents.get<std::vector<Index>>()); }

std::vector<double> projections(const Array& array) {
  const Values values = values_of(array), probes = noise("probe", 2 * array.size());
  const auto along = [&](auto probe) {
    return std::inner_product(values.begin(), values.end(), probe, 0.0) / std::sqrt(values.size());
  };
  return {along(probes.begin()), along(probes.begin() + array.size())};
}

}  // namespace yoke::test
