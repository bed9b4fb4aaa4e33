#include "yoke/graph/operations/update.hpp"

#include "yoke/graph/lowering.hpp"

namespace yoke::detail {
namespace {

struct NormSquaring final : Operation {
  EmitBackward emit(Emitter& emitter) const override {
    emitter.call<SquaredNorm>(emitter.input(0), emitter.input(1), emitter.output());
    return {};
  }
};

}  // namespace

EmitBackward op::EndOfStep::emit(Emitter& emitter) const {
  const Tensor rates = emitter.node().outputs.empty() ? Tensor() : emitter.output();
  emitter.call<Tally>(emitter.input(), totals, counter, rates, Untimed<RateSchedule>{schedule});
  return {};
}

EmitBackward op::Updating::emit(Emitter& emitter) const {
  const auto call = [&]<class R>(R) {
    emitter.call<Update, R>(parameters, emitter.input(0), state, emitter.input(1), emitter.input(2),
                            Untimed<UpdateSettings>{settings});
  };
  if (rule == Rule::sgd) call(SgdRule{});
  if (rule == Rule::momentum) call(MomentumRule{});
  if (rule == Rule::adagrad) call(AdagradRule{});
  if (rule == Rule::adam) call(AdamRule{});
  return {};
}

Value add_squared_norm(const Value& gradient, const Value& before) {
  return gradient.graph().add(NormSquaring(), {gradient, before}, {{1}, DType::f64, Batching::shared});
}

}  // namespace yoke::detail
