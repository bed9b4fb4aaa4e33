#include "graph/described_graph.hpp"

#include <cmath>
#include <numeric>

#include "support/values.hpp"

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

/// A node's arguments, counted from 1.
struct Arguments {
  const Json& node;
  const NamedValues& values;

  template <class T>
  T at(int position) const {
    const Json& json = node.at(position);
    if constexpr (std::is_same_v<T, Value>) {
      return json.is_null() ? Value() : values.at(json);
    } else if constexpr (std::is_same_v<T, ValueOrNumber>) {
      return json.is_string() ? T(values.at(json)) : T(json.get<double>());
    } else if constexpr (std::is_same_v<T, Shape>) {
      return shape_of(json);
    } else if constexpr (std::is_same_v<T, Size2> || std::is_same_v<T, std::optional<Size2>>) {
      return json.is_array() ? Size2(json[0], json[1]) : Size2(json.get<int>());
    } else if constexpr (std::is_same_v<T, Upsampling>) {
      return json == "nearest" ? Upsampling::nearest : Upsampling::bilinear;
    } else if constexpr (std::is_same_v<T, ops::ConvOptions>) {
      return {at<Size2>(position), at<Size2>(position + 1), at<Size2>(position + 2), at<int>(position + 3)};
    } else {
      return json.get<T>();
    }
  }

  std::vector<Value> values_from(int first) const {
    std::vector<Value> all;
    for (int position = first; position < std::ssize(node); ++position) all.push_back(at<Value>(position));
    return all;
  }
};

using Operation = std::function<Value(const Arguments&)>;

/// Calls a function with a node's arguments, in order.
template <class... Parameters>
Operation calling(Value (*function)(Parameters...)) {
  return [function](const Arguments& arguments) {
    return [&]<int... Position>(std::integer_sequence<int, Position...>) {
      return function(arguments.at<std::remove_cvref_t<Parameters>>(Position + 1)...);
    }(std::make_integer_sequence<int, sizeof...(Parameters)>{});
  };
}

#define YOKE_OPERATION(name) {#name, calling(ops::name)}
#define YOKE_OPERATOR(name, sign) \
  {name, [](const Arguments& a) { return a.at<ValueOrNumber>(1) sign a.at<ValueOrNumber>(2); }}

// clang-format off
const std::map<std::string, Operation> operations{
    YOKE_OPERATOR("add", +), YOKE_OPERATOR("subtract", -), YOKE_OPERATOR("multiply", *), YOKE_OPERATOR("divide", /),
    YOKE_OPERATOR("lt", <), YOKE_OPERATOR("le", <=), YOKE_OPERATOR("gt", >), YOKE_OPERATOR("ge", >=),
    YOKE_OPERATION(abs), YOKE_OPERATION(sign), YOKE_OPERATION(square), YOKE_OPERATION(sqrt), YOKE_OPERATION(rsqrt),
    YOKE_OPERATION(exp), YOKE_OPERATION(log), YOKE_OPERATION(log1p), YOKE_OPERATION(sin), YOKE_OPERATION(cos),
    YOKE_OPERATION(erf), YOKE_OPERATION(pow), YOKE_OPERATION(maximum), YOKE_OPERATION(minimum), YOKE_OPERATION(where),
    YOKE_OPERATION(clamp), YOKE_OPERATION(relu), YOKE_OPERATION(leaky_relu), YOKE_OPERATION(sigmoid),
    YOKE_OPERATION(tanh), YOKE_OPERATION(silu), YOKE_OPERATION(softplus), YOKE_OPERATION(gelu),
    YOKE_OPERATION(gelu_tanh), YOKE_OPERATION(softmax), YOKE_OPERATION(log_softmax),
    YOKE_OPERATION(sum), YOKE_OPERATION(mean), YOKE_OPERATION(amax), YOKE_OPERATION(amin),
    YOKE_OPERATION(matmul), YOKE_OPERATION(linear),
    YOKE_OPERATION(reshape), YOKE_OPERATION(permute), YOKE_OPERATION(transpose), YOKE_OPERATION(broadcast_to),
    YOKE_OPERATION(detach), YOKE_OPERATION(slice), YOKE_OPERATION(pad), YOKE_OPERATION(take), YOKE_OPERATION(gather),
    YOKE_OPERATION(scatter_add),
    YOKE_OPERATION(conv1d), YOKE_OPERATION(conv2d), YOKE_OPERATION(max_pool2d), YOKE_OPERATION(avg_pool2d),
    YOKE_OPERATION(adaptive_avg_pool2d), YOKE_OPERATION(adaptive_max_pool2d), YOKE_OPERATION(interpolate),
    YOKE_OPERATION(layer_norm), YOKE_OPERATION(rms_norm), YOKE_OPERATION(group_norm),
    YOKE_OPERATION(cross_entropy), YOKE_OPERATION(mse_loss), YOKE_OPERATION(l1_loss), YOKE_OPERATION(bce_with_logits),
    {"eq", calling(ops::equal)},
    {"negative", [](const Arguments& a) { return -a.at<Value>(1); }},
    {"concat", [](const Arguments& a) { return ops::concat(a.values_from(2), a.at<int>(1)); }},
    {"conv_transpose2d", [](const Arguments& a) {
       return ops::conv_transpose2d(a.at<Value>(1), a.at<Value>(2), a.at<Value>(3), a.at<ops::ConvOptions>(4),
                                    a.at<Size2>(8));
     }}};
// clang-format on

std::string name_of_node(std::size_t position) { return "%" + std::to_string(position); }

std::vector<Value> forward(const Json& graph, Scope& scope, const std::vector<Value>& inputs) {
  NamedValues values;
  const auto evaluate = [&](const Json& node) {
    const std::string kind = node[0];
    if (kind == "input") return inputs.at(node[1]);
    if (kind == "constant") return scope.constant(data_of(graph, node[1], shape_of(node[2]), node[3]));
    if (kind == "parameter")
      return node.size() == 2 ? scope.parameter(node[1]) : scope.parameter(node[1], shape_of(node[2]), {});
    if (kind != "layer") return operations.at(kind)({node, values});
    const Layer layer = parse_model(Json{{"layers", Json::array({node[2]})}}.dump()).layers.at(0);
    return scope(node[1], layer, Arguments{node, values}.values_from(3));
  };
  for (std::size_t i = 0; i < graph["loss_start"]; ++i) values[name_of_node(i)] = evaluate(graph["nodes"][i]);
  return Arguments{graph["outputs"], values}.values_from(0);
}

Value loss(const Json& graph, const std::vector<Value>& outputs, const Value& target) {
  NamedValues values;
  for (std::size_t i = 0; i < outputs.size(); ++i) values[graph["outputs"][i]] = outputs[i];
  const Json& nodes = graph["nodes"];
  for (std::size_t i = graph["loss_start"]; i < nodes.size(); ++i)
    values[name_of_node(i)] = nodes[i][0] == "target" ? target : operations.at(nodes[i][0])({nodes[i], values});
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
  std::set<std::string> names;
  for (const auto& [name, operation] : operations) names.insert(name);
  return names;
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
