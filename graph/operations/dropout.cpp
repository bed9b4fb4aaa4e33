#include "yoke/graph/operations/dropout.hpp"

#include "yoke/codelets/elementwise/dropout.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

/// From the inputs x and the step's number.
struct Dropping final : Operation {
  Dropping(double chance, std::uint64_t own_seed) : p(chance), seed(own_seed) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Shape rows{emitter.samples().count, emitter.node().inputs[0].shape().size()};
    const DropoutMask mask{seed, emitter.samples().offset, static_cast<std::uint64_t>(p * 0x1p63)};
    emitter.call<ApplyDropout>(emitter.input(0).reshaped(rows), emitter.input(1), emitter.output().reshaped(rows),
                               Untimed<DropoutMask>{mask}, p < 1 ? 1 / (1 - p) : 0);
    return {};
  }

  std::vector<Value> vjp(const Node&, const Value& dy, const std::vector<bool>&) const override {
    return {dropout(dy, p, seed), {}};
  }

  double p;
  std::uint64_t seed;
};

}  // namespace

Value dropout(const Value& x, double p, std::uint64_t seed) {
  // The mask counts elements in the order of memory, which must not depend on the operations before.
  const Value input = convert_sample(x, MemoryLayout::usual(x.rank()));
  return x.graph().add(Dropping(p, seed), {input, x.graph().step}, input.type());
}

}  // namespace yoke::detail
