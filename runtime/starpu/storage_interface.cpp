#include "yoke/runtime/starpu/storage_interface.hpp"

#include <utility>

#include <sys/mman.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/cuda/gpu_copies.hpp"
#include "yoke/runtime/cuda/gpus.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/starvation.hpp"
#include "yoke/runtime/starpu/transit_pool.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {
namespace {

/// After this many microseconds without progress, a plan's pool and locks give way to StarPU's own eviction.
constexpr double patience_with_plan = 50'000;

/// Activations are swept once or twice in each step, and small pages would miss the TLB all the way.
void prefer_huge_pages(std::uintptr_t start, std::size_t bytes) {
  constexpr std::uintptr_t page = 2 << 20;
  const std::uintptr_t first = (start + page - 1) / page * page, last = (start + bytes) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

}  // namespace

std::size_t StorageInterface::allocation() const { return aligned(std::max<std::size_t>(storage->bytes_, 1)); }

/// The memory nodes of an emulated machine come from plain malloc, and unaligned vectors cost a fifth of a step.
std::size_t StorageInterface::block_bytes() const {
  return allocation() + (storage->engine_->settings().slowdowns.empty() ? 0 : aligned(1));
}

int StorageInterface::flags() const {
  return (is_counted ? STARPU_MALLOC_COUNT : 0) | (storage->role_ == Storage::Role::scratch ? 0 : STARPU_MALLOC_PINNED);
}

void StorageInterface::register_handle(starpu_data_handle_t handle, int home, void* interface) {
  for (int node = 0; node < STARPU_MAXNODES; ++node) {
    of(handle, node) = {of(interface).storage, node == home ? of(interface).pointer : 0};
  }
}

bool StorageInterface::take_own_block(unsigned node, bool within_limit) {
  is_counted = within_limit;
  block = starpu_malloc_on_node_flags(node, block_bytes(), flags());
  pointer = block_bytes() > allocation() ? aligned(block) : block;
  if (block) ++storage->engine_->profile().allocations;
  return block != 0;
}

starpu_ssize_t StorageInterface::allocate(void* interface, unsigned node) {
  StorageInterface& self = of(interface);
  const Storage& storage = *self.storage;
  if constexpr (with_cuda) use_a_gpu_of_starpu();
  TransitPool& pool = storage.engine_->transit_pool(node);
  const bool on_host = node == STARPU_MAIN_RAM, is_at_home = on_host && storage.role_ == Storage::Role::persistent;
  const bool is_pooled = storage.travels_ && !is_at_home && self.allocation() <= pool.capacity();
  self.pointer = self.block = is_pooled ? pool.take(self.allocation()) : 0;
  // The rest of a GPU is spoken for, so there a full pool must make StarPU evict.
  if (!self.block && (on_host || !is_pooled)) self.take_own_block(node, true);
  if (!self.block) {
    const double stalled = starvation::note_refusal(self.allocation(), !on_host);
    if (stalled < patience_with_plan || !pool.holds_memory()) return -ENOMEM;
    storage.engine_->profile().note("the plan of a GPU's memory had to give way, which slows the step");
    pool.close();
    // The waiting task's other data may be what keeps the pool's memory from going back.
    if (stalled < 2 * patience_with_plan || !self.take_own_block(node, false)) return -ENOMEM;
  }
  starvation::note_relief();
  if (storage.role_ == Storage::Role::scratch && starpu_node_get_kind(node) == STARPU_CPU_RAM)
    prefer_huge_pages(self.pointer, self.allocation());
  return static_cast<starpu_ssize_t>(self.allocation());
}

void StorageInterface::free(void* interface, unsigned node) {
  StorageInterface& self = of(interface);
  if constexpr (with_cuda) use_a_gpu_of_starpu();
  self.pointer = 0;
  const std::uintptr_t block = std::exchange(self.block, 0);
  if (!self.storage->engine_->transit_pool(node).give_back(block, self.allocation()))
    starpu_free_on_node_flags(node, block, self.block_bytes(), self.flags());
  starvation::note_relief();
}

int StorageInterface::counted_copy(unsigned from_node, unsigned to_node, const std::function<int()>& start_copy) const {
  storage->moved_ += storage->bytes_;
  ++storage->engine_->profile().transfers;
  storage->engine_->profile().bytes_moved += static_cast<Index>(storage->bytes_);
  const double start = Trace::active() ? now() : 0;
  const int status = start_copy();
  if (start > 0) {
    const bool goes_on = status == -EAGAIN;
    const double end = goes_on ? start + Engine::transfer_time(from_node, to_node, storage->bytes_) : now();
    Trace::add({from_node, to_node, static_cast<Index>(storage->bytes_), start, end, goes_on});
  }
  return status;
}

int StorageInterface::copy(void* from, unsigned from_node, void* to, unsigned to_node, void* async) {
  if constexpr (with_cuda) await_tails(from_node), await_tails(to_node);
  return of(from).counted_copy(from_node, to_node, [&] {
    return starpu_interface_copy(of(from).pointer, 0, from_node, of(to).pointer, 0, to_node, of(from).storage->bytes_,
                                 async);
  });
}

starpu_data_interface_ops* StorageInterface::operations() {
  static const starpu_data_copy_methods copy_methods = [] {
    starpu_data_copy_methods methods{.any_to_any = copy};
    if constexpr (with_cuda) add_gpu_copies(methods);
    return methods;
  }();
  static starpu_data_interface_ops ops{
      .register_data_handle = register_handle,
      .allocate_data_on_node = allocate,
      .free_data_on_node = free,
      .copy_methods = &copy_methods,
      .to_pointer = [](void* interface, unsigned) -> void* { return Storage::pointer_in(interface); },
      .get_size = [](starpu_data_handle_t handle) { return of(handle).allocation(); },
      .footprint = [](starpu_data_handle_t handle) { return static_cast<std::uint32_t>(of(handle).allocation()); },
      .interfaceid = static_cast<starpu_data_interface_id>(starpu_data_interface_get_next_id()),
      .interface_size = sizeof(StorageInterface),
      .dontcache = 1,  // memory goes back when its tensor does, and is never handed to another handle
      .name = const_cast<char*>("yoke"),
  };
  return &ops;
}

}  // namespace yoke::detail
