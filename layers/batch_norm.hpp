#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// PyTorch's BatchNorm1d on [features] and BatchNorm2d on images. A training batch with one value per channel gives
/// the bias and leaves the running variance alone.
struct BatchNorm {
  double eps = 1e-5;
  double momentum = 0.1;

  static constexpr auto type = "batch_norm";
  std::vector<Key> keys() { return {{"eps", &eps}, {"momentum", &momentum}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

namespace detail {
/// What follows a batch norm in the same kernels. The pool is a 2x2 max pool, and only a training pass can take it.
enum class AfterNorm { nothing, relu, relu_and_pool };

Recorded record_batch_norm(Pass& pass, const Tensor& x, const BatchNorm& norm, AfterNorm after);
}  // namespace detail

}  // namespace yoke
