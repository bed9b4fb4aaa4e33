#include "yoke/graph/operations/dropout.hpp"

#include <fmt/core.h>

#include "yoke/codelets/elementwise/dropout.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

/// From the inputs x and the step's number.
struct Dropping final : Operation {
  Dropping(double chance, std::uint64_t own_seed) : p(chance), seed(own_seed) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Shape rows{emitter.samples().count, emitter.node().inputs[0].shape().size()};
    const auto mask = DropoutMask::with_chance(p, seed, emitter.samples().offset);
    emitter.call_on<ApplyDropout>(emitter.input(0).reshaped(rows), emitter.input(1), emitter.residual().tensor,
                                  emitter.output().reshaped(rows), Untimed<DropoutMask>{mask}, p < 1 ? 1 / (1 - p) : 0);
    return {};
  }

  std::vector<Value> vjp(const Node&, const Value& dy, const std::vector<bool>&) const override {
    return {dropout(dy, p, seed), {}};
  }

  bool takes_residual(const Node&, bool then_relu) const override { return !then_relu; }

  double p;
  std::uint64_t seed;
};

/// From the step's number.
struct Drawing final : Operation {
  explicit Drawing(std::uint64_t own_seed) : seed(own_seed) {}

  EmitBackward emit(Emitter& emitter) const override {
    const ValueType& type = emitter.node().outputs[0].type();
    const Samples samples = type.is_per_sample() ? emitter.samples() : Samples{0, 1, 1};
    emitter.call<DrawUniform>(emitter.input(), emitter.output().reshaped({samples.count, type.shape.size()}),
                              Untimed<DropoutMask>{{seed, samples.offset}});
    return {};
  }

  std::uint64_t seed;
};

}  // namespace

void require_chance(std::string_view option, double p) {
  if (p >= 0 && p <= 1) return;
  throw InputError(fmt::format("'{}' is the fraction of values to drop and must be from 0 to 1, not {}", option, p));
}

Value dropout(const Value& x, double p, std::uint64_t seed) {
  require_chance("p", p);
  const Value input = convert_activation(x, x.type().layout);
  return x.graph().add(Dropping(p, seed), {input, x.graph().step}, input.type());
}

Value uniform(Graph& graph, const Shape& shape, Batching batching, std::uint64_t seed) {
  return graph.add(Drawing(seed), {graph.step}, {shape, graph.real(), batching});
}

}  // namespace yoke::detail
