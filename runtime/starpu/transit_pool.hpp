#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <set>

namespace yoke::detail {

class Storage;

/// The part of one memory that a plan sets aside for data that comes and goes. Asking CUDA for each block would stop
/// the GPU hundreds of times in a step. Thread-safe.
///
/// When the pool is full StarPU evicts what was used least recently, which in a cyclic sweep is what is needed next. So
/// the pool's tenant locks the data that it means to keep, and leaves StarPU only the rest.
class TransitPool {
 public:
  /// `flags` are those of starpu_malloc_on_node_flags.
  TransitPool(unsigned node, int flags) : node_(node), flags_(flags) {}

  /// Closes it first, if it has another tenant. The memory is taken with the first block.
  void open(const void* tenant, std::size_t bytes);
  /// Unlocks everything. The memory goes back with the last block.
  void close();
  void close_for(const void* tenant);
  /// Zero while it is closed.
  std::size_t capacity() const { return capacity_; }
  /// Whether it is open, or still has blocks from when it was.
  bool holds_memory();

  /// Zero if no hole fits. `bytes` must be aligned.
  std::uintptr_t take(std::size_t bytes);
  /// False if the block is not the pool's.
  bool give_back(std::uintptr_t block, std::size_t bytes);

  /// Does nothing unless `tenant` has the pool.
  void lock(const void* tenant, Storage& storage);
  void unlock(Storage& storage);

 private:
  struct Slab {
    std::uintptr_t start;
    std::size_t bytes;
    std::map<std::uintptr_t, std::size_t> holes;
    int blocks = 0;
    bool is_retired = false;
  };

  bool has_slab() const { return !slabs_.empty() && !slabs_.back().is_retired; }
  void add_slab();
  void retire();
  void free_retired_slabs();

  unsigned node_;
  int flags_;
  std::mutex mutex_;
  const void* tenant_ = nullptr;
  std::atomic<std::size_t> capacity_ = 0;
  std::atomic_flag is_growing_;
  std::list<Slab> slabs_;
  std::set<Storage*> locked_;
};

}  // namespace yoke::detail
