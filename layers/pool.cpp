#include "yoke/layers/pool.hpp"

#include <algorithm>
#include <climits>

#include "yoke/graph/operations/windows.hpp"

namespace yoke {

Value Upsample::operator()(Scope&, const Value& x) const {
  detail::require_at_least("scale", std::min(scale.height, scale.width), 1);
  const Shape& image = detail::image_shape(x);
  // The graph refuses a sample that is this large.
  const auto scaled = [](Index extent, int factor) {
    return static_cast<int>(std::min<Index>(extent * factor, INT_MAX));
  };
  return ops::interpolate(x, {scaled(image[1], scale.height), scaled(image[2], scale.width)}, mode);
}

}  // namespace yoke
