#include "yoke/layers/windows.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {

Shape slide_over(const Setup& setup, const Window& window, Index channels) {
  constexpr int largest = 1 << 15;  // keeps every position within 32 bits
  const Shape& input = setup.image_input();
  for (const Slide& slide : {window.y, window.x}) {
    for (const auto& [option, value, least] : {std::tuple("kernel", slide.size, 1),
                                               {"stride", slide.stride, 1},
                                               {"padding", slide.padding, 0},
                                               {"dilation", slide.dilation, 1}}) {
      Setup::require_at_least(option, value, least);
      if (value > largest) throw InputError(fmt::format("'{}' must be at most {}, not {}", option, largest, value));
    }
  }
  if (window.y.reach() > input[1] + 2 * window.y.padding || window.x.reach() > input[2] + 2 * window.x.padding) {
    const bool is_dilated = window.y.dilation > 1 || window.x.dilation > 1;
    throw InputError(fmt::format(
        "kernel {}x{}{} does not fit input {}; add padding or use a smaller kernel", window.y.size, window.x.size,
        is_dilated ? fmt::format(", dilated to {}x{},", window.y.reach(), window.x.reach()) : "", to_string(input)));
  }
  return {channels, window.y.outputs(input[1]), window.x.outputs(input[2])};
}

Shape pool_over(const Setup& setup, const Window& window) {
  const Shape output = slide_over(setup, window, setup.image_input()[0]);
  if (window.y.padding > window.y.size / 2 || window.x.padding > window.x.size / 2) {
    throw InputError(fmt::format("padding {}x{} is more than half of kernel {}x{}; use less padding", window.y.padding,
                                 window.x.padding, window.y.size, window.x.size));
  }
  return output;
}

}  // namespace yoke::detail
