#include "yoke/layers/batch_norm.hpp"

#include <fmt/core.h>

#include "yoke/codelets/norm/batch_norm.hpp"
#include "yoke/layers/compact.hpp"
#include "yoke/layers/fused_records.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using detail::batch_norm::Pools;

/// f64 [channels] each.
struct Moments {
  Tensor mean, variance;

  Moments(const Pass& pass, const Tensor& x)
      : mean(pass.temporary({x.shape().back()}, DType::f64)), variance(pass.like(mean)) {}
};

/// The values per channel in the whole batch.
double count_of(const Pass& pass, const Tensor& x) {
  const Index pixels = x.shape().sample().size() / x.shape().back();
  return static_cast<double>(pixels * pass.samples().batch);
}

Moments running_moments(const Pass& pass, const Tensor& x) {
  Moments running(pass, x);
  pass.call<detail::BatchNormRecall>(pass.parameter("running_mean"), pass.parameter("running_var"), running.mean,
                                     running.variance);
  return running;
}

Moments batch_moments(const Pass& pass, const Tensor& x, double momentum, Pools pools, const Tensor& chosen) {
  const double share = static_cast<double>(pass.samples().count) / static_cast<double>(pass.samples().batch);
  const Moments own(pass, x);
  detail::call_on<detail::BatchNormMoments>(pass, x, pools ? pass.parameter("weight") : Tensor(), own.mean,
                                            own.variance, chosen, share, pools);

  Moments whole = own;
  if (share < 1) {
    const Tensor part = pass.like(own.variance);
    whole.mean = pass.sum_over_batch(own.mean);
    pass.call<detail::BatchNormRecentre>(own.mean, own.variance, whole.mean, part, share);
    whole.variance = pass.sum_over_batch(part);
  }
  pass.once_per_step([&] {
    pass.call<detail::BatchNormTrack>(whole.mean, whole.variance, pass.parameter("running_mean"),
                                      pass.parameter("running_var"), pass.parameter("num_batches_tracked"), momentum,
                                      count_of(pass, x));
  });
  return whole;
}

}  // namespace

Shape BatchNorm::set_up(Setup& setup) const {
  Setup::require_at_least("eps", eps, 1e-30);
  if (!(momentum >= 0 && momentum <= 1))
    throw InputError(fmt::format("'momentum' must be from 0 to 1, not {}", momentum));
  const Shape& input = setup.input();
  if (input.rank() == 2) {
    throw InputError(
        fmt::format("it takes [features] or [channels,height,width], but its input is {}; use layer_norm on sequences",
                    to_string(input)));
  }
  setup.parameter("weight", {input[0]}, {.centre = 1});
  setup.parameter("bias", {input[0]}, {});
  setup.buffer("running_mean", {input[0]}, 0);
  setup.buffer("running_var", {input[0]}, 1);
  setup.buffer("num_batches_tracked", {}, 0, true);
  return input;
}

Recorded BatchNorm::record(Pass& pass, const Tensor& x) const {
  return detail::record_batch_norm(pass, x, *this, detail::AfterNorm::nothing);
}

Recorded detail::record_batch_norm(Pass& pass, const Tensor& x, const BatchNorm& norm, AfterNorm after) {
  const Shape& in = x.shape();
  const bool relu = after != AfterNorm::nothing;
  const Pools pools =
      after == AfterNorm::relu_and_pool ? Pools{static_cast<int>(in[1]), static_cast<int>(in[2])} : Pools{};
  const Tensor chosen = pools ? pass.temporary({in[0], in[1] / 2, in[2] / 2, in[3]}, x.dtype()) : Tensor();
  const Moments moments =
      pass.training() ? batch_moments(pass, x, norm.momentum, pools, chosen) : running_moments(pass, x);
  const Tensor kept = pools ? chosen : x, w = pass.parameter("weight"), b = pass.parameter("bias"), y = pass.like(kept);
  call_on<BatchNormForward>(pass, kept, moments.mean, moments.variance, w, b, y, norm.eps, relu);
  return {y, [=, eps = norm.eps](Pass& back, const Tensor& dy) {
            const Tensor sums = back.temporary({2, w.size()}, DType::f64);
            call_on<BatchNormGradients>(back, kept, moments.mean, moments.variance, w, b, dy, back.gradient("weight"),
                                        back.gradient("bias"), sums, eps, relu);
            Tensor dx = back.input_gradient(x);
            if (dx) {
              call_on<BatchNormBackward>(back, x, moments.mean, moments.variance, w, b, dy,
                                         back.training() ? back.sum_over_batch(sums) : Tensor(), dx, count_of(back, x),
                                         eps, relu, pools);
            }
            return dx;
          }};
}

}  // namespace yoke
