#pragma once

#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

/// A loss inside a larger kernel, which is compiled once for all losses.
template <class T>
class FusedLoss {
 public:
  /// Becomes the loss of the next call, if that is a LossPass, and takes the call.
  auto take(Parts& calls) {
    auto call = calls.take<LossPass<T, CrossEntropyLoss>>();
    if (!call && (call = calls.take<LossPass<T, MseLoss>>())) kind_ = Kind::mse;
    if (!call && (call = calls.take<LossPass<T, BceLoss>>())) kind_ = Kind::bce;
    if (call) scale_ = 1 / std::get<double>(*call);
    return call;
  }

  /// Scores a sample on one warp. `row.dy` gets the gradient of what the last layer's activation was applied to.
  __device__ Score score(const LossRow<T>& row, FusedActivation activation) const {
    const Score score = kind_ == Kind::mse   ? MseLoss::score<Warp>(row, scale_)
                        : kind_ == Kind::bce ? BceLoss::score<Warp>(row, scale_)
                                             : CrossEntropyLoss::score<Warp>(row, scale_);
#pragma unroll 1
    for (int i = Warp::lane(); i < row.outputs; i += Warp::count)
      row.dy[i] = gradient_of(activation, row.y[i], row.dy[i]);
    return score;
  }

 private:
  enum class Kind { cross_entropy, mse, bce };

  Kind kind_ = Kind::cross_entropy;
  T scale_ = 0;
};

}  // namespace yoke::detail
