#pragma once

#include <cstddef>
#include <span>

namespace yoke::detail {

/// Rounds up to the alignment that cuBLAS and cuDNN prefer.
constexpr std::size_t aligned(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

/// A value that lives from one call of a task to another, both included.
struct Lifetime {
  std::size_t bytes;
  int first_call, last_call;
  std::size_t offset = 0;
};

/// Gives each value an offset, so that only values that are never alive together overlap. Returns the total size.
/// A value is compared with all that it may share memory with, so groups of a bounded size keep the time linear.
std::size_t lay_out(std::span<Lifetime> values, std::size_t group = 1024);

}  // namespace yoke::detail
