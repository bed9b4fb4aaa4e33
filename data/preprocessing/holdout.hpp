#pragma once

#include <cstdint>

#include "yoke/data/dataset.hpp"

namespace yoke::detail::io {

struct Holdout {
  Dataset kept;
  Dataset held;
};

/// Holds out `fraction` of the samples at random, and of each class as nearly that as can be. Order is kept.
Holdout hold_out(const Dataset& data, double fraction, std::uint64_t seed);

/// A copy of the given entries of the first axis.
Array gather_rows(const Array& array, std::span<const Index> rows);

}  // namespace yoke::detail::io
