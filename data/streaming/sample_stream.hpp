#pragma once

#include <memory>
#include <span>

#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// Samples that are made as they are needed, because together they would take too much memory.
class SampleStream {
 public:
  virtual ~SampleStream() = default;

  virtual Index size() const = 0;
  /// One sample, as [1, ...]. Any thread may call this.
  virtual Array sample(Index n) const = 0;
  virtual Array all() const = 0;
  virtual std::shared_ptr<const SampleStream> selected(std::span<const Index> positions) const = 0;
};

}  // namespace yoke::detail::io
