#include "yoke/graph/operations/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

/// Builds an expression and the list of its distinct inputs.
struct ExpressionBuilder {
  /// Gives an earlier instruction again if that does the same.
  int add(const Instruction& instruction) {
    const auto is_same = [&](const Instruction& other) {
      return other == instruction && std::signbit(other.constant) == std::signbit(instruction.constant);
    };
    if (const auto same = std::ranges::find_if(expression, is_same); same != expression.end())
      return static_cast<int>(same - expression.begin());
    expression.push_back(instruction);
    return static_cast<int>(expression.size()) - 1;
  }

  int add(const ValueOrNumber& operand) {
    if (!operand.value) return add({Primitive::constant, {}, operand.number});
    const auto known = std::ranges::find(inputs, operand.value.id(), &Value::id);
    const Instruction read{Primitive::input, {static_cast<int>(known - inputs.begin())}};
    if (known == inputs.end()) inputs.push_back(operand.value);
    return add(read);
  }

  /// Copies a node's expression, with instruction `result` in place of the input `replaced`.
  int add(const Node& node, const Value& replaced = {}, int result = 0) {
    std::vector<int> positions;
    for (Instruction instruction : node.as<op::Elementwise>()->expression) {
      if (instruction.primitive == Primitive::input) {
        const Value& input = node.inputs[instruction.operands[0]];
        positions.push_back(input.is(replaced) ? result : add(input));
        continue;
      }
      for (int k = 0; k < arity(instruction.primitive); ++k)
        instruction.operands[k] = positions[instruction.operands[k]];
      positions.push_back(add(instruction));
    }
    return positions.back();
  }

  Expression expression;
  std::vector<Value> inputs;
};

/// The gradient of operand `k` of y = primitive(x...); none if it is zero.
Value derivative(Primitive primitive, int k, const std::vector<ValueOrNumber>& x, const Value& y, const Value& dy) {
  using enum Primitive;
  const Value& own = x[k].value;
  switch (primitive) {
    case negative:
      return -dy;
    case abs:
      return dy * ops::sign(own);
    case exp:
      return dy * y;
    case log:
      return dy / own;
    case log1p:
      return dy / (1 + own);
    case sqrt:
      return dy / (2 * y);
    case rsqrt:
      return dy * (-0.5 * y * y * y);
    case sin:
      return dy * ops::cos(own);
    case cos:
      return -dy * ops::sin(own);
    case erf:
      return dy * (2 * std::numbers::inv_sqrtpi * ops::exp(-(own * own)));
    case tanh:
      return dy * (1 - y * y);
    case sigmoid:
      return dy * (y * (1 - y));
    case relu:
      return ops::where(y <= 0, 0, dy);
    case add:
      return dy;
    case subtract:
      return k == 0 ? dy : -dy;
    case multiply:
      return dy * x[1 - k];
    case divide:
      return k == 0 ? dy / x[1] : -dy * y / own;
    case pow: {
      const Value is_constant = apply(y.graph(), equal, {x[1 - k], 0});
      if (k == 1) return ops::where(is_constant, 0, dy * y * apply(y.graph(), log, {x[0]}));
      return ops::where(is_constant, 0, dy * x[1] * ops::pow(own, apply(y.graph(), subtract, {x[1], 1})));
    }
    case maximum:
      return ops::where(own < x[1 - k], 0, ops::where(ops::equal(x[0], x[1]), dy / 2, dy));
    case minimum:
      return ops::where(own > x[1 - k], 0, ops::where(ops::equal(x[0], x[1]), dy / 2, dy));
    case where:
      return k == 0 ? Value() : k == 1 ? ops::where(x[0].value, dy, 0) : ops::where(x[0].value, 0, dy);
    case hardtanh:
      return k == 0 ? ops::where(y <= x[1], 0, ops::where(y >= x[2], 0, dy)) : Value();
    default:
      return {};
  }
}

/// Computes parts of a node's expression again.
class Recomputation {
 public:
  explicit Recomputation(const Node& node)
      : node_(node), expression_(node.as<op::Elementwise>()->expression), results_(expression_.size()) {
    results_.back() = node.outputs[0];
  }

  ValueOrNumber result(Index i) {
    const auto& [primitive, operands, number] = expression_[i];
    if (primitive == Primitive::constant) return number;
    if (primitive == Primitive::input) return node_.inputs[operands[0]];
    if (!results_[i]) results_[i] = apply(node_.outputs[0].graph(), primitive, operands_of(i));
    return results_[i];
  }

  std::vector<ValueOrNumber> operands_of(Index i) {
    std::vector<ValueOrNumber> operands;
    operands.reserve(expression_[i].operands.size());
    for (int k = 0; k < arity(expression_[i].primitive); ++k) operands.push_back(result(expression_[i].operands[k]));
    return operands;
  }

 private:
  const Node& node_;
  const Expression& expression_;
  std::vector<Value> results_;
};

bool is_comparison(Primitive primitive) { return primitive >= Primitive::less && primitive <= Primitive::equal; }

/// In mixed precision a result is as narrow as an operand of its size, unless PyTorch's autocast would keep it wide.
DType result_type(Primitive primitive, const std::vector<Value>& inputs, const ValueType& result, const Graph& graph) {
  using enum Primitive;
  if (is_comparison(primitive)) return DType::boolean;
  const auto is_narrow = [&](const Value& x) {
    return activation_type(x) == DType::bf16 && x.shape().size() == result.shape.size() &&
           x.type().batching == result.batching;
  };
  const bool needs_range =
      primitive == exp || primitive == log || primitive == log1p || primitive == pow || primitive == rsqrt;
  return !needs_range && std::ranges::any_of(inputs, is_narrow) ? DType::bf16 : graph.real();
}

}  // namespace

bool op::Elementwise::is(Primitive primitive) const {
  const auto reads = std::ranges::count(expression, Primitive::input, &Instruction::primitive);
  return expression.back().primitive == primitive && reads == arity(primitive) && std::ssize(expression) == reads + 1;
}

EmitBackward op::Elementwise::emit(Emitter& emitter) const {
  const Node& node = emitter.node();
  std::vector<Strided> inputs(node.inputs.size());
  for (int i = 0; i < std::ssize(node.inputs); ++i)
    inputs[i] = read_as(emitter.input(i), node.inputs[i].type(), node.outputs[0].type());
  const auto& [layer, type, phase, whole_batch, last_layer] = node.origin;
  const std::string name = type.empty() || !last_layer.empty()
                               ? "elementwise"
                               : fmt::format("{}_{}", type, phase == Phase::backward ? "backward" : "forward");
  emitter.calls().add(elementwise_call(name, expression, inputs, emitter.output()));
  return {};
}

// The expression is computed again rather than stored. Fusion then makes one kernel of that and its derivative. Each
// derivative gets its own copy, since a value that two gradients shared would have to be stored.
std::vector<Value> op::Elementwise::vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const {
  std::vector<bool> matters;
  for (const Instruction& instruction : expression) {
    const auto& [primitive, operands, number] = instruction;
    matters.push_back(primitive == Primitive::input ? wanted[operands[0]]
                                                    : std::any_of(operands.begin(), operands.begin() + arity(primitive),
                                                                  [&](int operand) { return matters[operand]; }));
  }

  std::vector<Value> adjoints(expression.size()), gradients(node.inputs.size());
  adjoints.back() = dy;
  for (auto i = std::ssize(expression) - 1; i >= 0; --i) {
    if (!adjoints[i] || !matters[i]) continue;
    const auto& [primitive, operands, number] = expression[i];
    if (primitive == Primitive::input) gradients[operands[0]] = adjoints[i];
    for (int k = 0; k < arity(primitive); ++k) {
      if (!matters[operands[k]]) continue;
      Recomputation again(node);
      const Value term = derivative(primitive, k, again.operands_of(i), again.result(i).value, adjoints[i]);
      if (Value& sum = adjoints[operands[k]]; term) sum = sum ? sum + term : term;
    }
  }
  return gradients;
}

Value apply(Graph& graph, Primitive primitive, const std::vector<ValueOrNumber>& operands, std::optional<DType> dtype) {
  ExpressionBuilder builder;
  Instruction instruction{primitive};
  for (std::size_t k = 0; k < operands.size(); ++k) instruction.operands[k] = builder.add(operands[k]);
  builder.add(instruction);

  ValueType type{.batching = Batching::shared};
  for (const Value& input : builder.inputs) {
    type.shape = broadcast_shapes(type.shape, input.shape());
    type.batching = std::max(type.batching, input.type().batching);
  }
  type.dtype = dtype ? *dtype : result_type(primitive, builder.inputs, type, graph);
  const auto largest = std::ranges::find(builder.inputs, type.shape, &Value::shape);
  if (largest != builder.inputs.end()) type.layout = largest->type().layout;
  return graph.add(op::Elementwise(std::move(builder.expression)), std::move(builder.inputs), type);
}

Value full(Graph& graph, const ValueType& type, double number) {
  return graph.add(op::Elementwise({{Primitive::constant, {}, number}}), {}, type);
}

Value expand(const Value& x, const ValueType& type) {
  return x.type() == type ? x : x.graph().add(op::Elementwise({{Primitive::input}}), {x}, type);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape both = a.rank() >= b.rank() ? a : b;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const Index first = a[a.rank() - back], second = b[b.rank() - back];
    if (first != second && first != 1 && second != 1) {
      throw InputError(fmt::format(
          "shapes {} and {} cannot be broadcast together; counting from the last axis, extents must be equal or 1",
          to_string(a), to_string(b)));
    }
    both[both.rank() - back] = std::max(first, second);
  }
  return both;
}

Node compose(const Node& writer, const Node& reader) {
  ExpressionBuilder builder;
  int written = builder.add(writer);
  // Storing a boolean would have made it 0 or 1.
  if (writer.outputs[0].dtype() == DType::boolean && !is_comparison(builder.expression[written].primitive)) {
    const int zero = builder.add({Primitive::constant}), is_zero = builder.add({Primitive::equal, {written, zero}});
    written = builder.add({Primitive::equal, {is_zero, zero}});
  }
  builder.add(reader, writer.outputs[0], written);
  return {std::make_shared<op::Elementwise>(std::move(builder.expression)), std::move(builder.inputs), reader.outputs,
          reader.origin};
}

}  // namespace yoke::detail
