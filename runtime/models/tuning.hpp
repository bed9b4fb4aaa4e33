#pragma once

#include <atomic>

#include "yoke/runtime/models/store.hpp"

namespace yoke::detail {

/// A whole number that took work to find, such as a library's best algorithm or the size of its workspace.
class Tuning {
 public:
  bool known() const { return value_ != unknown; }
  /// Zero until known.
  std::size_t value() const {
    const std::size_t value = value_;
    return value == unknown ? 0 : value;
  }
  void set(std::size_t value) {
    value_ = value;
    changed_ = true;
  }
  void forget() { set(unknown); }

 private:
  friend class Store<Tuning>;
  static constexpr std::string_view file_prefix = "tunings";
  static constexpr std::size_t unknown = SIZE_MAX;

  std::atomic<std::size_t> value_ = unknown;
  std::atomic<bool> changed_ = false;
};

using Tunings = Store<Tuning>;

}  // namespace yoke::detail
