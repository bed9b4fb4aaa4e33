#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace yoke {

/// The type of every size and position.
using Index = std::int64_t;

/// In a model's input shape, a number of steps that only the data decides.
inline constexpr Index any_steps = -1;

/// The extents of a row-major array, outermost first.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<Index> extents) : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const Index> extents);

  int rank() const { return rank_; }
  Index operator[](int axis) const { return extents_[axis]; }
  Index& operator[](int axis) { return extents_[axis]; }
  Index back() const { return extents_[rank_ - 1]; }
  const Index* begin() const { return extents_.data(); }
  const Index* end() const { return extents_.data() + rank_; }

  /// The number of elements. Throws InputError for a negative extent or a count that no machine could hold.
  Index size() const;
  /// The shape of one sample: this one without its first axis.
  Shape sample() const;
  /// The shape of `count` samples of this shape.
  Shape batched(Index count) const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<Index, max_rank> extents_{};
  int rank_ = 0;
};

/// For example "[8,4,4]".
std::string to_string(const Shape& shape);

}  // namespace yoke
