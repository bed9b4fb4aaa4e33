#include "yoke/graph/operations/windows.hpp"

#include <tuple>

#include <fmt/core.h>

#include "yoke/graph/graph.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {

void require_at_least(std::string_view option, double value, double least) {
  if (!(value >= least)) throw InputError(fmt::format("'{}' must be at least {}, not {}", option, least, value));
}

const Shape& image_shape(const Value& x) {
  if (x.rank() == 3) return x.shape();
  throw InputError(
      fmt::format("it takes images, [channels,height,width], but its input is {}; put a reshape layer before it",
                  to_string(x.shape())));
}

Shape shape_of_each_image(const Value& x) { return x.rank() == 4 ? x.shape().sample() : image_shape(x); }

ValueType images_like(const Value& x, const Shape& image) {
  return {x.rank() == 4 ? image.batched(x.shape()[0]) : image, x.graph().real(), Batching::per_sample,
          MemoryLayout::channels_last(x.rank(), x.rank() - 3)};
}

Window checked_window(Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  constexpr int largest = 1 << 15;  // keeps every position within 32 bits
  const Window window{{kernel.height, stride.height, padding.height, dilation.height},
                      {kernel.width, stride.width, padding.width, dilation.width}};
  for (const Slide& slide : {window.y, window.x}) {
    for (const auto& [option, value, least] : {std::tuple("kernel", slide.size, 1),
                                               {"stride", slide.stride, 1},
                                               {"padding", slide.padding, 0},
                                               {"dilation", slide.dilation, 1}}) {
      require_at_least(option, value, least);
      if (value > largest) throw InputError(fmt::format("'{}' must be at most {}, not {}", option, largest, value));
    }
  }
  return window;
}

ValueType slide_over(const Value& x, const Window& window, Index channels) {
  const Shape input = shape_of_each_image(x);
  if (window.y.reach() > input[1] + 2 * window.y.padding || window.x.reach() > input[2] + 2 * window.x.padding) {
    const bool is_dilated = window.y.dilation > 1 || window.x.dilation > 1;
    throw InputError(fmt::format(
        "kernel {}x{}{} does not fit input {}; add padding or use a smaller kernel", window.y.size, window.x.size,
        is_dilated ? fmt::format(", dilated to {}x{},", window.y.reach(), window.x.reach()) : "", to_string(input)));
  }
  return images_like(x, {channels, window.y.outputs(input[1]), window.x.outputs(input[2])});
}

}  // namespace yoke::detail
