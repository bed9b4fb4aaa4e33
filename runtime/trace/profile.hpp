#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "yoke/runtime/placement.hpp"
#include "yoke/runtime/runtime.hpp"

namespace yoke::detail {

/// Counts executed tasks, for one execution or for the whole process.
class Profile {
 public:
  /// Only one worker writes each, so it has a cache line to itself.
  struct alignas(64) Usage {
    std::atomic<Index> tasks, nanoseconds, bytes_moved;
  };

  explicit Profile(const std::vector<Worker>& workers, bool emulated) : workers_(workers), emulated_(emulated) {}

  /// One Usage per worker for the tasks with this name and these calls. The address is stable.
  Usage* usage(const std::string& task, const std::vector<std::string>& calls);
  Placement placement() const;
  /// Adds a line to what YOKE_STATS prints, unless it is there already.
  void note(const std::string& line);
  std::string notes() const;
  /// Prints where a step's data will live, unless a step that takes as much of the host's memory has been announced.
  void announce(const std::string& text, std::size_t host_bytes);

  std::atomic<Index> allocations = 0, transfers = 0, bytes_moved = 0;
  std::atomic<double> search_seconds = 0;

 private:
  using Key = std::pair<std::string, std::vector<std::string>>;
  using Entry = std::pair<const Key, std::vector<Usage>>;

  const std::vector<Worker>& workers_;
  bool emulated_;
  mutable std::mutex mutex_;
  std::map<Key, std::vector<Usage>> entries_;
  std::vector<const Entry*> in_order_;
  std::string notes_;
  std::size_t announced_bytes_ = 0;
};

}  // namespace yoke::detail
