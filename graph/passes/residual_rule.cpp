#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/fusion.hpp"

namespace yoke::detail {
namespace {

/// A node with one more input, the residual, and one more output, the sum. That takes the place of its first output.
struct PlusResidual final : Operation {
  PlusResidual(Node node, bool rectifies) : part(std::move(node)), then_relu(rectifies) {}

  EmitBackward emit(Emitter& emitter) const override {
    Emitter inner(emitter.lowering(), part, {emitter.input(std::ssize(part.inputs)), then_relu});
    EmitBackward backward = part.operation->emit(inner);
    emitter.set_output(inner.output(), std::ssize(part.outputs));
    return backward;
  }

  Node part;
  bool then_relu;
};

bool have_one_form(const Value& a, const Value& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() && a.type().batching == b.type().batching &&
         a.type().is_stored_as(b.type().layout);
}

}  // namespace

// It runs after differentiation, so the backward pass is that of the separate operations.
std::optional<Fusion> plus_residual(const Matcher& matcher, const Node& first) {
  if (!first.operation->takes_residual(first, false) || !first.outputs[0]) return std::nullopt;
  Fusion fusion{{&first}, first, true};
  const Node* reader = matcher.only_reader_of_elements(first.outputs[0]);
  for (; reader && reader->as<op::View>(); reader = matcher.only_reader(reader->outputs[0]))
    fusion.parts.push_back(reader);
  const auto* sum = reader ? reader->as<op::Elementwise>() : nullptr;
  if (!sum || reader->inputs.size() != 2 || reader->origin.whole_batch != first.origin.whole_batch) return std::nullopt;

  const bool then_relu =
      sum->expression ==
      Expression{{Primitive::input, {0}}, {Primitive::input, {1}}, {Primitive::add, {0, 1}}, {Primitive::relu, {2}}};
  const Value &term = fusion.parts.back()->outputs[0], &residual = reader->inputs[reader->inputs[0].is(term) ? 1 : 0];
  if (!(then_relu ? first.operation->takes_residual(first, true) : sum->is(Primitive::add)) ||
      !have_one_form(residual, term) || !have_one_form(reader->outputs[0], term) ||
      !matcher.is_ready_for(residual, first)) {
    return std::nullopt;
  }
  fusion.parts.push_back(reader);
  fusion.whole.operation = std::make_shared<PlusResidual>(first, then_relu);
  fusion.whole.inputs.push_back(residual);
  fusion.whole.outputs.push_back(reader->outputs[0]);
  return fusion;
}

}  // namespace yoke::detail
