#pragma once

#include <cstdint>

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// Takes `fraction` of the samples out at random, and of each class as nearly that as can be. Order is kept.
Samples hold_out(Samples& samples, double fraction, std::uint64_t seed);

}  // namespace yoke::detail::io
