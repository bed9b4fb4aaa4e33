#include "yoke/graph/operations/pool.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/pool/avg_pool2d.hpp"
#include "yoke/codelets/pool/max_pool2d.hpp"
#include "yoke/codelets/pool/resample.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/take.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {
namespace {

struct AvgPool final : Operation {
  explicit AvgPool(const Window& over) : window(over) {}

  EmitBackward emit(Emitter& emitter) const override {
    emitter.call<AvgPool2dForward>(emitter.input(), emitter.output(), window);
    return [this](Emitter& back, const Tensor& dy) { back.call<AvgPool2dBackward>(dy, back.output(), window); };
  }

  Window window;
};

/// Changes the extent of one axis.
struct Resample final : Operation {
  Resample(int along, Interpolation chosen) : axis(along), interpolation(chosen) {}

  EmitBackward emit(Emitter& emitter) const override {
    const ValueType& type = emitter.node().inputs[0].type();
    const Index inner = type.strides()[axis], outer = emitter.input().size() / type.shape[axis] / inner;
    const auto along = [=](const Tensor& tensor) {
      return tensor.reshaped({outer, tensor.size() / outer / inner, inner});
    };
    emitter.call<ResampleForward>(along(emitter.input()), along(emitter.output()), interpolation);
    return [=, this](Emitter& back, const Tensor& dy) {
      back.call<ResampleBackward>(along(dy), along(back.output()), interpolation);
    };
  }

  int axis;
  Interpolation interpolation;
};

template <class Pool>
Value pool(const Value& x, Size2 kernel, std::optional<Size2> stride, Size2 padding) {
  const Index channels = shape_of_each_image(x)[0];
  const Window window = checked_window(kernel, stride.value_or(kernel), padding);
  ValueType type = slide_over(x, window, channels);
  if constexpr (std::is_same_v<Pool, op::MaxPool>) type.dtype = activation_type(x);
  // Each window must hold a real input.
  if (padding.height > kernel.height / 2 || padding.width > kernel.width / 2) {
    throw InputError(fmt::format("padding {}x{} is more than half of kernel {}x{}; use less padding", padding.height,
                                 padding.width, kernel.height, kernel.width));
  }
  return x.graph().add(Pool(window), {convert_sample(x, type.layout, type.dtype)}, type);
}

/// Calls `resize(x, axis, extent)` for the width and then the height of an image, where they differ from `size`.
template <class Resize>
Value resized(Value x, Size2 size, const Resize& resize) {
  const Shape image = shape_of_each_image(x);
  require_at_least("size", std::min(size.height, size.width), 1);
  if (image[2] != size.width) x = resize(x, x.rank() - 1, size.width);
  return image[1] == size.height ? x : resize(x, x.rank() - 2, size.height);
}

Value resample(const Value& image, Size2 size, Interpolation interpolation) {
  return resized(image, size, [&](const Value& x, int axis, Index extent) {
    const Value real = widened(x);
    ValueType type = real.type();
    type.shape[axis] = extent;
    return x.graph().add(Resample(axis, interpolation), {real}, type);
  });
}

/// The positions under each of PyTorch's adaptive windows. A short window repeats its last.
Value adaptive_windows(Graph& graph, Index inputs, Index outputs) {
  const Index longest = divide_up(inputs, outputs) + (inputs % outputs != 0 ? 1 : 0);
  return tabulate(graph, DType::i32, {outputs, longest}, [=](Index entry) {
    const Index output = entry / longest;
    const Index first = output * inputs / outputs, end = divide_up((output + 1) * inputs, outputs);
    return std::min(first + entry % longest, end - 1);
  });
}

/// The position along `axis` of the first of the largest values, which alone gets a pool's gradient. A NaN puts it out
/// of range.
Value first_largest(const Value& x, int axis) {
  const Index extent = x.shape()[axis];
  std::vector<Index> along(x.rank() - axis, 1);
  along[0] = extent;
  const Value is_largest = ops::equal(x, ops::amax(x, {axis}, true));
  const Value positions = tabulate(x.graph(), DType::i32, Shape(along), std::identity{});
  return ops::amin(ops::where(is_largest, positions, static_cast<double>(extent)), {axis}, true);
}

}  // namespace

EmitBackward op::MaxPool::emit(Emitter& emitter) const {
  const Tensor y = emitter.output(), choice = emitter.temporary(y.shape(), DType::i32);
  emitter.call_on<MaxPool2dForward>(emitter.input(), y, choice, window, after_relu);
  return [=, this](Emitter& back, const Tensor& dy) {
    back.call_on<MaxPool2dBackward>(dy, choice, back.output(), window);
  };
}

}  // namespace detail

using namespace detail;

Value ops::max_pool2d(const Value& x, Size2 kernel, std::optional<Size2> stride, Size2 padding) {
  return pool<op::MaxPool>(x, kernel, stride, padding);
}

Value ops::avg_pool2d(const Value& x, Size2 kernel, std::optional<Size2> stride, Size2 padding) {
  return pool<AvgPool>(x, kernel, stride, padding);
}

Value ops::adaptive_avg_pool2d(const Value& x, Size2 size) {
  shape_of_each_image(x);
  return size == Size2(1) ? mean(x, {-2, -1}, true) : resample(x, size, Interpolation::area);
}

Value ops::adaptive_max_pool2d(const Value& x, Size2 size) {
  image_shape(x);
  return resized(x, size, [](const Value& image, int axis, Index extent) {
    const Value windows = take_unchecked(image, axis, adaptive_windows(image.graph(), image.shape()[axis], extent));
    return reshape(gather_unchecked(windows, axis + 1, first_largest(windows, axis + 1)),
                   axis == 1 ? Shape{-1, extent, image.shape()[2]} : Shape{-1, image.shape()[1], extent});
  });
}

Value ops::interpolate(const Value& x, Size2 size, Upsampling mode) {
  return resample(x, size, mode == Upsampling::nearest ? Interpolation::nearest : Interpolation::linear);
}

}  // namespace yoke
