#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "yoke/runtime/models/cache.hpp"

namespace yoke::detail {

/// Values by key that are kept between runs, in one file for each processor and build. `Value` is Estimate or Tuning.
template <class Value>
class Store {
 public:
  Store(Cache cache, bool forget);

  /// The address is stable. `description` is for people who read the file.
  Value& at(std::uint64_t key, std::string_view description);
  /// Merges what changed into the file, which other processes may have written meanwhile.
  void save();
  /// Makes every value unknown, here and in the file.
  void reset();

 private:
  struct Entry {
    Value value;
    std::string description;
  };

  void load();

  Cache cache_;
  std::string file_;
  std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace yoke::detail
