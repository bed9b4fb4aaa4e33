#include "yoke/graph/operations/batch_norm.hpp"

#include "yoke/codelets/norm/batch_norm.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

using batch_norm::Pools;

enum Input { input, weight, bias, running_mean, running_variance, batches };

/// Records `K` for the type that `x` is stored in.
template <template <class> class K, class... Arguments>
void call_on(const Emitter& emitter, const Tensor& x, const Arguments&... arguments) {
  x.dtype() == DType::bf16 ? emitter.call<K<BFloat16>>(x, arguments...) : emitter.call<K>(x, arguments...);
}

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
  call_on<BatchNormMoments>(emitter, x, pools ? emitter.input(weight) : Tensor(), own.mean, own.variance, chosen, share,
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
  const bool relu = then != Then::nothing;
  const Index* const end = x.shape().end();
  const Pools pools =
      then == Then::relu_and_pool ? Pools{static_cast<int>(end[-3]), static_cast<int>(end[-2])} : Pools{};
  const Tensor chosen = pools ? emitter.like(y) : Tensor(), kept = pools ? chosen : x;
  const Moments moments = uses_batch ? batch_moments(emitter, momentum, pools, chosen) : running_moments(emitter);
  call_on<BatchNormForward>(emitter, kept, moments.mean, moments.variance, w, b, y, eps, relu);
  return [=, this](Emitter& back, const Tensor& dy) {
    const Tensor sums = back.temporary({2, w.size()}, DType::f64);
    call_on<BatchNormGradients>(back, kept, moments.mean, moments.variance, w, b, dy, back.output_or_scratch(weight, w),
                                back.output_or_scratch(bias, b), sums, eps, relu);
    if (const Tensor dx = back.output(input)) {
      call_on<BatchNormBackward>(back, x, moments.mean, moments.variance, w, b, dy,
                                 uses_batch ? back.calls().sum_over_batch(sums) : Tensor(), dx, count_of(back, x), eps,
                                 relu, pools);
    }
  };
}

Value normalise_batch(const op::BatchNorm& norm, const Value& x, int axis, std::vector<Value> state) {
  state.insert(state.begin(), convert_sample(x, MemoryLayout::channels_last(x.rank(), axis)));
  return x.graph().add(norm, state, state[0].type());
}

}  // namespace yoke::detail
