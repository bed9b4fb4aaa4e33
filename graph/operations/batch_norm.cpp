#include "yoke/graph/operations/batch_norm.hpp"

#include "yoke/codelets/norm/batch_norm.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/conv.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

using batch_norm::Pools;

enum Input { input, weight, bias, running_mean, running_variance, batches };

/// f64 [channels] each.
struct Moments {
  Tensor mean, variance;

  explicit Moments(const Emitter& emitter)
      : mean(emitter.temporary(emitter.input(weight).shape(), DType::f64)), variance(emitter.like(mean)) {}
};

/// The values per channel in the whole batch.
double count_of(const Emitter& emitter, const Tensor& x) {
  const Index pixels = x.shape().sample().size() / x.shape().back();
  return static_cast<double>(pixels * emitter.samples().batch);
}

Moments running_moments(const Emitter& emitter) {
  Moments running(emitter);
  emitter.call<BatchNormRecall>(emitter.input(running_mean), emitter.input(running_variance), running.mean,
                                running.variance);
  return running;
}

Moments batch_moments(const Emitter& emitter, double momentum, Pools pools, const Tensor& chosen) {
  const double share = static_cast<double>(emitter.samples().count) / static_cast<double>(emitter.samples().batch);
  const Tensor x = emitter.input(input);
  const Moments own(emitter);
  emitter.call_on<BatchNormMoments>(x, pools ? emitter.input(weight) : Tensor(), own.mean, own.variance, chosen, share,
                                    pools);

  Moments whole = own;
  if (share < 1) {
    const Tensor part = emitter.like(own.variance);
    whole.mean = emitter.calls().sum_over_batch(own.mean);
    emitter.call<BatchNormRecentre>(own.mean, own.variance, whole.mean, part, share);
    whole.variance = emitter.calls().sum_over_batch(part);
  }
  if (!emitter.input(running_mean)) return whole;
  emitter.once_per_step([&] {
    emitter.call<BatchNormTrack>(whole.mean, whole.variance, emitter.input(running_mean),
                                 emitter.input(running_variance), emitter.input(batches), momentum,
                                 count_of(emitter, x));
  });
  return whole;
}

}  // namespace

EmitBackward op::BatchNorm::emit(Emitter& emitter) const {
  const Tensor x = emitter.input(input), w = emitter.input(weight), b = emitter.input(bias), y = emitter.output();
  const Untimed<batch_norm::Bounds> own{bounds.value_or(batch_norm::Bounds{})}, relu{{.floor = 0}};
  const auto& [residual, then_relu] = emitter.residual();
  const Index* const end = x.shape().end();
  const Pools pools = then_pools ? Pools{static_cast<int>(end[-3]), static_cast<int>(end[-2])} : Pools{};
  const Tensor chosen = pools ? emitter.like(y) : Tensor(), kept = pools ? chosen : x;
  const Moments moments = uses_batch ? batch_moments(emitter, momentum, pools, chosen) : running_moments(emitter);
  emitter.call_on<BatchNormForward>(kept, moments.mean, moments.variance, w, b, residual, y, eps,
                                    then_relu ? relu : own);
  return [=, this](Emitter& back, const Tensor& dy) {
    const Tensor sums = back.temporary({2, w.size()}, DType::f64);
    back.call_on<BatchNormGradients>(kept, moments.mean, moments.variance, w, b, dy, back.output_or_scratch(weight, w),
                                     back.output_or_scratch(bias, b), sums, eps, own);
    if (const Tensor dx = back.output(input)) {
      back.call_on<BatchNormBackward>(x, moments.mean, moments.variance, w, b, dy,
                                      uses_batch ? back.calls().sum_over_batch(sums) : Tensor(), dx, count_of(back, x),
                                      eps, own, pools);
    }
  };
}

Value normalise_batch(const op::BatchNorm& norm, const Value& x, int axis, std::vector<Value> state) {
  state.insert(state.begin(), convert_activation(with_narrow_output(x), MemoryLayout::channels_last(x.rank(), axis)));
  return x.graph().add(norm, state, state[0].type());
}

}  // namespace yoke::detail
