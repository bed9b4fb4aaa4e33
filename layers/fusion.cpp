#include "yoke/layers/fusion.hpp"

#include "yoke/codelets/activation.hpp"
#include "yoke/codelets/conv2d.hpp"
#include "yoke/layers/activation.hpp"
#include "yoke/layers/batch_norm.hpp"
#include "yoke/layers/conv2d.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/layers/max_pool2d.hpp"
#include "yoke/layers/reshape.hpp"
#include "yoke/layers/windows.hpp"

namespace yoke::detail {
namespace {

template <class L>
const L* layer_at(std::span<const LayerNode> nodes, std::size_t position) {
  return position < nodes.size() ? nodes[position].layer.as<L>() : nullptr;
}

/// conv2d on few channels, relu, 2x2 max_pool2d and, if it follows, flatten.
std::optional<Fusion> conv_relu_pool(std::span<const LayerNode> nodes, bool needs_input_gradient) {
  const auto* conv = layer_at<Conv2d>(nodes, 0);
  const auto* pool = layer_at<MaxPool2d>(nodes, 2);
  if (needs_input_gradient || !conv || !layer_at<Relu>(nodes, 1) || !pool) return std::nullopt;
  const Shape& input = nodes[0].input;
  const Conv2dSettings shape{window_of(*conv), conv->groups};
  if (window_of(*pool) != Window{{2, 2}, {2, 2}} ||
      !Convolution::of(shape, {1, input[1], input[2], input[0]}, conv->filters).is_narrow()) {
    return std::nullopt;
  }

  const bool flatten = layer_at<Flatten>(nodes, 3) != nullptr;
  const int layers = flatten ? 4 : 3;
  return Fusion{layers, [=, output = nodes[layers - 1].output](Pass& pass, const Tensor& x) -> Recorded {
                  const Conv2dSettings settings{shape.window, shape.groups, pass.precision()};
                  const Tensor y = pass.temporary(inner_shape(output, x.shape()[0]));
                  const Tensor choice = pass.temporary(y.shape(), DType::u8);
                  pass.call<ConvReluPoolForward>(x, pass.parameter("weight"), pass.parameter("bias"), y, choice,
                                                 settings, flatten);
                  return {y, [=](Pass& back, const Tensor& dy) {
                            back.call<ConvReluPoolBackward>(x, dy, choice, back.gradient("weight"),
                                                            back.gradient("bias"), settings, flatten);
                            return Tensor();
                          }};
                }};
}

std::optional<Fusion> dense_activation(std::span<const LayerNode> nodes, bool /*needs_input_gradient*/) {
  const FusedActivation activation = layer_at<Relu>(nodes, 1)      ? FusedActivation::relu
                                     : layer_at<Sigmoid>(nodes, 1) ? FusedActivation::sigmoid
                                     : layer_at<Tanh>(nodes, 1)    ? FusedActivation::tanh
                                                                   : FusedActivation::none;
  const bool takes_images = nodes[0].input.rank() == 3;  // which would have to be turned round first
  if (!layer_at<Dense>(nodes, 0) || activation == FusedActivation::none || takes_images) return std::nullopt;
  return Fusion{2, [activation](Pass& pass, const Tensor& x) { return record_dense(pass, x, activation); }};
}

std::optional<Fusion> relu_pool(std::span<const LayerNode> nodes, bool /*needs_input_gradient*/) {
  const auto* pool = layer_at<MaxPool2d>(nodes, 1);
  if (!layer_at<Relu>(nodes, 0) || !pool) return std::nullopt;
  return Fusion{2, [pool](Pass& pass, const Tensor& x) { return record_max_pool(pass, x, window_of(*pool), true); }};
}

std::optional<Fusion> batch_norm_relu(std::span<const LayerNode> nodes, bool /*needs_input_gradient*/) {
  const auto* norm = layer_at<BatchNorm>(nodes, 0);
  if (!norm || !layer_at<Relu>(nodes, 1)) return std::nullopt;
  return Fusion{2, [norm](Pass& pass, const Tensor& x) { return norm->record(pass, x, true); }};
}

}  // namespace

std::optional<Fusion> find_fusion(std::span<const LayerNode> nodes, bool needs_input_gradient) {
  for (const auto rule : {conv_relu_pool, dense_activation, relu_pool, batch_norm_relu}) {
    if (auto fusion = rule(nodes, needs_input_gradient)) return fusion;
  }
  return std::nullopt;
}

}  // namespace yoke::detail
