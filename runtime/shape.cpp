#include "yoke/runtime/shape.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "yoke/runtime/error.hpp"

namespace yoke {

Shape::Shape(std::span<const Index> extents) : rank_(static_cast<int>(extents.size())) {
  if (extents.size() > max_rank) {
    throw InputError(fmt::format("a shape has at most {} axes, not {}", max_rank, extents.size()));
  }
  std::ranges::copy(extents, extents_.begin());
}

Index Shape::size() const {
  constexpr Index limit = Index{1} << 56;  // leaves room to count bytes without overflow
  Index count = 1;
  for (const Index extent : *this) {
    if (extent < 0) throw InputError(fmt::format("shape {} has a negative extent", to_string(*this)));
    if (__builtin_mul_overflow(count, extent, &count) || count > limit) {
      throw InputError(fmt::format("shape {} has too many elements", to_string(*this)));
    }
  }
  return count;
}

Shape Shape::sample() const {
  if (rank_ == 0) throw InputError("a scalar has no samples");
  return Shape(std::span(begin() + 1, end()));
}

Shape Shape::batched(Index count) const {
  std::array<Index, max_rank + 1> extents{count};
  std::ranges::copy(*this, extents.begin() + 1);
  return Shape(std::span(extents.data(), rank_ + 1));
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

}  // namespace yoke
