#pragma once

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "yoke/data/preprocessing/samples.hpp"

/// What a numeric label may stand for.
namespace yoke::detail::io {

inline Index width_of(const Labels& labels) { return labels.numbers ? labels.numbers.shape().sample().size() : 1; }

inline bool is_whole(double value) { return std::abs(value) < 1e15 && value == std::floor(value); }

inline bool is_index(double value, Index count) {
  return is_whole(value) && value >= 0 && value < static_cast<double>(count);
}

inline std::string numeral(double value) { return fmt::format("{}", value + 0.0); }

/// The position of the 1 in a row that is otherwise zero.
inline std::optional<Index> hot_position(std::span<const double> row) {
  if (std::ranges::count(row, 1) != 1 || std::ranges::count(row, 0) != std::ssize(row) - 1) return {};
  return std::ranges::find(row, 1) - row.begin();
}

}  // namespace yoke::detail::io
