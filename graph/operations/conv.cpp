#include "yoke/graph/operations/conv.hpp"

#include <algorithm>
#include <climits>

#include <fmt/core.h>

#include "yoke/codelets/conv/conv2d.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {
namespace {

const MemoryLayout filter_layout = MemoryLayout::channels_last(4, 1);

/// Of one pass of the convolution of `x` with `w`.
double flops_of(const Tensor& x, const Tensor& w, const Window& window) {
  const Index* const end = x.shape().end();
  const Index height = end[-3], width = end[-2], images = x.size() / (height * width * end[-1]);
  return 2.0 * images * window.y.outputs(height) * window.x.outputs(width) * w.size();
}

/// Where a backward pass puts dx, dw and db. It computes db only together with dw.
std::array<Tensor, 3> gradients_of(const Emitter& back, const Tensor& w, double flops) {
  const Tensor dx = back.output(0), db = back.output(2), dw = db ? back.output_or_scratch(1, w) : back.output(1);
  back.label(dx && dw ? 2 * flops : flops);
  return {dx, dw, db};
}

template <class X, class Y>
EmitBackward emit_conv(Emitter& emitter, const Conv2dSettings& settings) {
  const Tensor x = emitter.input(0), w = emitter.input(1);
  const double flops = flops_of(x, w, settings.window);
  emitter.label(flops);
  emitter.call<Conv2dForward<X, Y>>(x, w, emitter.input(2), emitter.output(), settings);
  return [=](Emitter& back, const Tensor& dy) {
    const auto [dx, dw, db] = gradients_of(back, w, flops);
    back.call<Conv2dBackward<X, Y>>(x, w, dy, dx, dw, db, settings);
  };
}

/// A convolution with its two passes swapped.
struct ConvTranspose final : Operation {
  explicit ConvTranspose(const Conv2dSettings& chosen) : settings(chosen) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = emitter.input(0), w = emitter.input(1), y = emitter.output();
    const double flops = flops_of(y, w, settings.window);
    emitter.label(flops);
    emitter.call<Conv2dBackward>(Tensor(), w, x, y, Tensor(), Tensor(), settings);
    return [=, this](Emitter& back, const Tensor& dy) {
      back.label(flops);
      if (const Tensor dx = back.output(0)) back.call<Conv2dForward>(dy, w, Tensor(), dx, settings);
      if (const Tensor dw = back.output(1)) back.call<Conv2dBackward>(dy, w, x, Tensor(), dw, Tensor(), settings);
    };
  }

  Conv2dSettings settings;
};

Conv2dSettings settings_of(const Value& weight, const ops::ConvOptions& options) {
  if (weight.rank() != 4) throw InputError(fmt::format("the filters need 4 axes, not {}", to_string(weight.shape())));
  const auto extent = [&](int axis) { return static_cast<int>(std::min<Index>(weight.shape()[axis], INT_MAX)); };
  return {checked_window({extent(2), extent(3)}, options.stride, options.padding, options.dilation), options.groups,
          weight.graph().options.precision};
}

}  // namespace

EmitBackward op::Conv::emit(Emitter& emitter) const {
  if (emitter.input(0).dtype() == DType::bf16) return emit_conv<BFloat16, BFloat16>(emitter, settings);
  if (emitter.output().dtype() == DType::bf16) return emit_conv<float, BFloat16>(emitter, settings);
  return emitter.real() == DType::f64 ? emit_conv<double, double>(emitter, settings)
                                      : emit_conv<float, float>(emitter, settings);
}

EmitBackward op::ConvReluPool::emit(Emitter& emitter) const {
  const Tensor x = emitter.input(0), w = emitter.input(1), y = emitter.output();
  const Tensor choice = emitter.temporary(y.shape(), DType::u8);
  const bool is_row_major = emitter.node().outputs[0].type().layout == MemoryLayout{};
  const double flops = flops_of(x, w, settings.window);
  emitter.label(flops);
  emitter.call<ConvReluPoolForward>(x, w, emitter.input(2), y, choice, settings, is_row_major);
  return [=, this](Emitter& back, const Tensor& dy) {
    const auto [dx, dw, db] = gradients_of(back, w, flops);
    back.call<ConvReluPoolBackward>(x, w, dy, choice, dx, dw, db, settings, is_row_major);
  };
}

Value with_narrow_output(const Value& y) {
  Graph& graph = y.graph();
  const Node* const writer = graph.is_mixed() && y.dtype() == DType::f32 ? graph.writer(y) : nullptr;
  if (!writer || !writer->as<op::Conv>()) return y;
  Node again = *writer;
  again.outputs = {graph.new_value({y.shape(), DType::bf16, y.type().batching, y.type().layout})};
  return graph.nodes.emplace_back(std::move(again)).outputs[0];
}

void require_groups(int groups, Index filters, const Value& x) {
  require_at_least("groups", groups, 1);
  if (x.shape()[std::max(x.rank() - 3, 0)] % groups == 0 && filters % groups == 0) return;
  throw InputError(
      fmt::format("{} groups must divide both the {} filters and the channels of input {}; change 'groups'", groups,
                  filters, to_string(x.shape())));
}

}  // namespace detail

using namespace detail;

Value ops::conv2d(const Value& x, const Value& weight, const Value& bias, const ConvOptions& options) {
  const Conv2dSettings settings = settings_of(weight, options);
  Shape filters = weight.shape();
  ValueType type = slide_over(x, settings.window, filters[0]);
  require_groups(options.groups, filters[0], x);
  filters[1] = shape_of_each_image(x)[0] / options.groups;
  // Yoke's kernels for an image's few channels gain nothing from bf16.
  const bool has_few_channels =
      x.dtype() != DType::bf16 &&
      Convolution::has_few_channels(shape_of_each_image(x)[0], options.groups, settings.window);
  if (x.graph().is_mixed() && !has_few_channels) type.dtype = DType::bf16;
  return x.graph().add(
      op::Conv(settings),
      {convert_sample(x, type.layout, type.dtype), convert_weight("weight", weight, filters, filter_layout),
       convert_weight("bias", bias, {filters[0]})},
      type);
}

Value ops::conv1d(const Value& x, const Value& weight, const Value& bias, const ConvOptions& options) {
  if ((x.rank() != 2 && x.rank() != 3) || weight.rank() != 3) {
    throw InputError(fmt::format("it takes [channels,length] and filters of 3 axes, not {} and {}",
                                 to_string(x.shape()), to_string(weight.shape())));
  }
  const Shape& filters = weight.shape();
  const auto stacked = [&](const Shape& shape) { return x.rank() == 3 ? shape.batched(x.shape()[0]) : shape; };
  const Value y =
      conv2d(reshape(x, stacked({-1, 1, x.shape().back()})), reshape(weight, {filters[0], filters[1], 1, -1}), bias,
             {{1, options.stride.width}, {0, options.padding.width}, {1, options.dilation.width}, options.groups});
  return reshape(y, stacked({filters[0], -1}));
}

Value ops::conv_transpose2d(const Value& x, const Value& weight, const Value& bias, const ConvOptions& options,
                            Size2 output_padding) {
  const Conv2dSettings settings = settings_of(weight, options);
  const Shape input = shape_of_each_image(x);
  const auto extent = [&](const Slide& slide, Index inputs, int added) {
    if (added < 0 || added >= slide.stride)
      throw InputError(
          fmt::format("'output_padding' must be from 0 to below the stride {}, not {}", slide.stride, added));
    const Index outputs = (inputs - 1) * slide.stride + slide.reach() + added - 2 * Index{slide.padding};
    if (outputs < 1)
      throw InputError(fmt::format("its padding leaves nothing of input {}; use less", to_string(input)));
    return outputs;
  };
  Shape filters = weight.shape();
  const Index channels = filters[1] * options.groups;
  require_groups(options.groups, channels, x);
  filters[0] = input[0];
  const ValueType type = images_like(x, {channels, extent(settings.window.y, input[1], output_padding.height),
                                         extent(settings.window.x, input[2], output_padding.width)});
  const Value y =
      x.graph().add(ConvTranspose(settings),
                    {convert_sample(x, type.layout), convert_weight("weight", weight, filters, filter_layout)}, type);
  return bias ? y + reshape(convert_weight("bias", bias, {channels}), {-1, 1, 1}) : y;
}

}  // namespace yoke
