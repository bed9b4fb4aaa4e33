#include "yoke/layers/dropout.hpp"

#include <fmt/core.h>

#include "yoke/codelets/elementwise/dropout.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

Shape Dropout::set_up(Setup& setup) const {
  if (!(p >= 0 && p <= 1)) {
    throw InputError(fmt::format("'p' is the fraction of values to drop and must be from 0 to 1, not {}", p));
  }
  return setup.input();
}

Recorded Dropout::record(Pass& pass, const Tensor& x) const {
  const auto drop = [p = p](Pass& either, const Tensor& from) {
    if (!either.training() || p == 0) return from;
    const Shape rows{from.shape()[0], from.shape().sample().size()};
    const detail::DropoutMask mask{either.seed(), either.samples().offset, static_cast<std::uint64_t>(p * 0x1p63)};
    Tensor to = either.like(from);
    either.call<detail::ApplyDropout>(from.reshaped(rows), either.step(), to.reshaped(rows),
                                      Untimed<detail::DropoutMask>{mask}, p < 1 ? 1 / (1 - p) : 0);
    return to;
  };
  return {drop(pass, x), drop};
}

}  // namespace yoke
