#include "yoke/runtime/starpu/transit_pool.hpp"

#include <algorithm>

#include <starpu.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

void TransitPool::open(const void* tenant, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (tenant != tenant_ || bytes != capacity_) retire();
  tenant_ = tenant;
  capacity_ = bytes;
}

void TransitPool::close() {
  const std::scoped_lock lock(mutex_);
  retire();
}

void TransitPool::close_for(const void* tenant) {
  const std::scoped_lock lock(mutex_);
  if (tenant == tenant_) retire();
}

bool TransitPool::holds_memory() {
  const std::scoped_lock lock(mutex_);
  return capacity_ > 0 || !slabs_.empty();
}

void TransitPool::retire() {
  tenant_ = nullptr;
  capacity_ = 0;
  for (Storage* storage : locked_) storage->set_evictable(node_, true);
  locked_.clear();
  if (!slabs_.empty()) slabs_.back().is_retired = true;
  free_retired_slabs();
}

void TransitPool::free_retired_slabs() {
  std::erase_if(slabs_, [&](const Slab& slab) {
    if (!slab.is_retired || slab.blocks > 0) return false;
    starpu_free_on_node_flags(node_, slab.start, slab.bytes, flags_);
    return true;
  });
}

/// StarPU may evict to make room, and so come back here: the mutex must be free, and a second caller must not wait.
void TransitPool::add_slab() {
  const std::size_t capacity = capacity_, bytes = capacity + aligned(1);
  if (capacity == 0 || is_growing_.test_and_set()) return;
  if (const std::uintptr_t start = starpu_malloc_on_node_flags(node_, bytes, flags_)) {
    const std::scoped_lock lock(mutex_);
    const bool is_wanted = capacity == capacity_ && !has_slab();
    slabs_.insert(is_wanted ? slabs_.end() : slabs_.begin(),
                  {start, bytes, {{aligned(start), capacity}}, 0, !is_wanted});
    free_retired_slabs();
  }
  is_growing_.clear();
}

std::uintptr_t TransitPool::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  if (!has_slab()) {
    lock.unlock();
    add_slab();
    lock.lock();
    if (!has_slab()) return 0;
  }
  Slab& slab = slabs_.back();
  // Small blocks keep to the far end, where they do not cut up the room that a large one needs.
  const bool is_large = bytes > slab.bytes / 8;
  auto chosen = slab.holes.end();
  for (auto hole = slab.holes.begin(); hole != slab.holes.end(); ++hole) {
    if (hole->second >= bytes && (!is_large || chosen == slab.holes.end())) chosen = hole;
  }
  if (chosen == slab.holes.end()) return 0;
  const auto [start, room] = *chosen;
  const std::uintptr_t block = is_large ? start : start + room - bytes;
  slab.holes.erase(chosen);
  if (room > bytes) slab.holes.emplace(is_large ? start + bytes : start, room - bytes);
  ++slab.blocks;
  return block;
}

bool TransitPool::give_back(std::uintptr_t block, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto slab = std::ranges::find_if(
      slabs_, [&](const Slab& one) { return block >= one.start && block < one.start + one.bytes; });
  if (slab == slabs_.end()) return false;
  if (const auto after = slab->holes.extract(block + bytes)) bytes += after.mapped();
  const auto hole = slab->holes.emplace(block, bytes).first;
  if (hole != slab->holes.begin() && std::prev(hole)->first + std::prev(hole)->second == block) {
    std::prev(hole)->second += bytes;
    slab->holes.erase(hole);
  }
  --slab->blocks;
  free_retired_slabs();
  return true;
}

void TransitPool::lock(const void* tenant, Storage& storage) {
  const std::scoped_lock lock(mutex_);
  if (tenant == tenant_ && locked_.insert(&storage).second) storage.set_evictable(node_, false);
}

void TransitPool::unlock(Storage& storage) {
  const std::scoped_lock lock(mutex_);
  if (locked_.erase(&storage) > 0) storage.set_evictable(node_, true);
}

}  // namespace yoke::detail
