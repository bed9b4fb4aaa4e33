#include "yoke/graph/operations/recurrent.hpp"

#include <fmt/core.h>

#include "yoke/codelets/recurrent/gated_scan.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

template <class Cell>
struct Recurrence final : Operation {
  enum Input { input, lengths, w_ih, w_hh, b_ih, b_hh };

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = emitter.input(input), valid = emitter.input(lengths), y = emitter.output();
    const Tensor w_x = emitter.input(w_ih), w_h = emitter.input(w_hh), b = emitter.input(b_ih);
    const Index samples = x.shape()[0], steps = x.shape()[1], units = y.shape().back();
    const bool every_step = y.shape().rank() == 3;
    const Tensor gates = emitter.temporary({samples, steps, Cell::gates * units}, x.dtype());
    const Tensor kept = emitter.temporary({samples, steps, units}, x.dtype()), h = every_step ? y : emitter.like(kept);
    const double flops = 2.0 * samples * steps * (w_x.size() + w_h.size());
    emitter.label(flops);
    emitter.call<RecurrentForward, Cell>(x, valid, w_x, w_h, b, emitter.input(b_hh), gates, kept, h,
                                         every_step ? Tensor() : y, emitter.precision());
    return [=](Emitter& back, const Tensor& dy) {
      back.label(2 * flops);
      back.call<RecurrentBackward, Cell>(x, valid, w_x, w_h, gates, kept, h, dy, back.output(input),
                                         back.output_or_scratch(w_ih, w_x), back.output_or_scratch(w_hh, w_h),
                                         back.output_or_scratch(b_ih, b), back.output_or_scratch(b_hh, b), every_step,
                                         back.precision());
    };
  }
};

struct Scan final : Operation {
  enum Input { input, lengths };

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = emitter.input(input), valid = emitter.input(lengths);
    const bool every_step = emitter.output().shape().rank() == 3;
    emitter.call<GatedScanForward>(x, valid, emitter.output(), every_step);
    return
        [=](Emitter& back, const Tensor& dy) { back.call<GatedScanBackward>(x, valid, dy, back.output(), every_step); };
  }
};

template <class Op>
Value over_steps(const Value& x, std::vector<Value> weights, Index units, bool every_step) {
  weights.insert(weights.begin(), {convert_sample(x, {}), lengths_of(x)});
  return x.graph().add(Op(), std::move(weights),
                       {every_step ? Shape{x.shape()[0], units} : Shape{units}, x.graph().real()});
}

}  // namespace

Value lstm(const Value& x, const std::vector<Value>& weights, bool every_step) {
  return over_steps<Recurrence<LstmCell>>(x, weights, weights[1].shape()[1], every_step);
}

Value gru(const Value& x, const std::vector<Value>& weights, bool every_step) {
  return over_steps<Recurrence<GruCell>>(x, weights, weights[1].shape()[1], every_step);
}

Value gated_scan(const Value& x, bool every_step) { return over_steps<Scan>(x, {}, x.shape()[1] / 3, every_step); }

Value lengths_of(const Value& x) {
  const Graph& graph = x.graph();
  if (!graph.follows_lengths(x)) return {};
  // Operations leave the steps outermost in memory, which tells them from another axis of the same extent.
  if (x.shape()[0] == graph.steps && x.type().is_stored_as({})) return graph.lengths;
  throw InputError(
      fmt::format("the data's lengths count the {} steps of the model's input, which are not the first axis of {}; "
                  "keep those steps first, or leave the lengths out",
                  graph.steps, to_string(x.shape())));
}

}  // namespace yoke::detail
