#include "yoke/layers/fusion.hpp"

#include "yoke/codelets/conv/conv2d.hpp"
#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/layers/activation.hpp"
#include "yoke/layers/batch_norm.hpp"
#include "yoke/layers/conv2d.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/layers/fused_records.hpp"
#include "yoke/layers/max_pool2d.hpp"
#include "yoke/layers/reshape.hpp"
#include "yoke/layers/windows.hpp"

namespace yoke::detail {
namespace {

template <class L>
const L* layer_at(std::span<const LayerNode> nodes, std::size_t position) {
  return position < nodes.size() ? nodes[position].layer.as<L>() : nullptr;
}

bool has_relu_and_pool_at(std::span<const LayerNode> nodes, std::size_t position) {
  const auto* pool = layer_at<MaxPool2d>(nodes, position + 1);
  return layer_at<Relu>(nodes, position) && pool && window_of(*pool) == Window{{2, 2}, {2, 2}};
}

/// conv2d, relu, 2x2 max_pool2d and, if it follows, flatten.
std::optional<Fusion> conv_relu_pool(std::span<const LayerNode> nodes) {
  const auto* conv = layer_at<Conv2d>(nodes, 0);
  if (!conv || !has_relu_and_pool_at(nodes, 1)) return std::nullopt;
  const bool flatten = layer_at<Flatten>(nodes, 3) != nullptr;
  const int layers = flatten ? 4 : 3;
  return Fusion{layers, [=, output = nodes[layers - 1].output](Pass& pass, const Tensor& x) -> Recorded {
                  const Conv2dSettings settings{window_of(*conv), conv->groups, pass.precision()};
                  const Tensor w = pass.parameter("weight"), y = pass.temporary(inner_shape(output, x.shape()[0]));
                  const Tensor choice = pass.temporary(y.shape(), DType::u8);
                  pass.call<ConvReluPoolForward>(x, w, pass.parameter("bias"), y, choice, settings, flatten);
                  return {y, [=](Pass& back, const Tensor& dy) {
                            Tensor dx = back.input_gradient(x);
                            back.call<ConvReluPoolBackward>(x, w, dy, choice, dx, back.gradient("weight"),
                                                            back.gradient("bias"), settings, flatten);
                            return dx;
                          }};
                }};
}

/// A convolution that leaves its output compact for the batch norm that follows.
std::optional<Fusion> compact_conv(std::span<const LayerNode> nodes, Precision precision) {
  const auto* conv = layer_at<Conv2d>(nodes, 0);
  if (precision != Precision::bf16 || !conv || !layer_at<BatchNorm>(nodes, 1)) return std::nullopt;
  return Fusion{1, [conv](Pass& pass, const Tensor& x) { return record_conv2d(pass, x, *conv, true); }, true};
}

std::optional<Fusion> dense_activation(std::span<const LayerNode> nodes) {
  const FusedActivation activation = layer_at<Relu>(nodes, 1)      ? FusedActivation::relu
                                     : layer_at<Sigmoid>(nodes, 1) ? FusedActivation::sigmoid
                                     : layer_at<Tanh>(nodes, 1)    ? FusedActivation::tanh
                                                                   : FusedActivation::none;
  const bool takes_images = nodes[0].input.rank() == 3;  // which would have to be turned round first
  if (!layer_at<Dense>(nodes, 0) || activation == FusedActivation::none || takes_images) return std::nullopt;
  return Fusion{2, [activation](Pass& pass, const Tensor& x) { return record_dense(pass, x, activation); }};
}

std::optional<Fusion> relu_pool(std::span<const LayerNode> nodes) {
  const auto* pool = layer_at<MaxPool2d>(nodes, 1);
  if (!layer_at<Relu>(nodes, 0) || !pool) return std::nullopt;
  return Fusion{2, [pool](Pass& pass, const Tensor& x) { return record_max_pool(pass, x, window_of(*pool), true); }};
}

std::optional<Fusion> batch_norm_relu(std::span<const LayerNode> nodes, bool training) {
  const auto* norm = layer_at<BatchNorm>(nodes, 0);
  if (!norm || !layer_at<Relu>(nodes, 1)) return std::nullopt;
  const bool pools = training && has_relu_and_pool_at(nodes, 1);
  const AfterNorm after = pools ? AfterNorm::relu_and_pool : AfterNorm::relu;
  return Fusion{pools ? 3 : 2, [=](Pass& pass, const Tensor& x) { return record_batch_norm(pass, x, *norm, after); },
                true};
}

}  // namespace

std::optional<Fusion> find_fusion(std::span<const LayerNode> nodes, Precision precision, bool training) {
  for (const auto& fusion : {conv_relu_pool(nodes), compact_conv(nodes, precision), dense_activation(nodes),
                             relu_pool(nodes), batch_norm_relu(nodes, training)}) {
    if (fusion) return fusion;
  }
  return std::nullopt;
}

}  // namespace yoke::detail
