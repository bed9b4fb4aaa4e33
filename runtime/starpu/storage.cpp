#include "yoke/runtime/starpu/storage.hpp"

#include <cstring>
#include <future>
#include <utility>

#include <fmt/core.h>
#include <starpu.h>
#include <sys/mman.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/cuda/gpus.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/starvation.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {
namespace {

/// Activations are swept once or twice in each step, and small pages would miss the TLB all the way.
void prefer_huge_pages(std::uintptr_t start, std::size_t bytes) {
  constexpr std::uintptr_t page = 2 << 20;
  const std::uintptr_t first = (start + page - 1) / page * page, last = (start + bytes) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

}  // namespace

/// StarPU's view of a Storage on one memory node. Yoke has its own data interface so that it sees every allocation and
/// transfer, and so that scratch memory is not pinned.
struct StorageInterface {
  Storage* storage;
  std::uintptr_t pointer;
  std::uintptr_t block = 0;  ///< what StarPU allocated, in which `pointer` is aligned

  static StorageInterface& of(void* interface) { return *static_cast<StorageInterface*>(interface); }
  static StorageInterface& of(starpu_data_handle_t handle, unsigned node = STARPU_MAIN_RAM) {
    return of(starpu_data_get_interface_on_node(handle, node));
  }

  std::size_t allocation() const { return aligned(std::max<std::size_t>(storage->bytes_, 1)); }
  /// The memory nodes of an emulated machine come from plain malloc, and unaligned vectors cost a fifth of a step.
  std::size_t block_bytes() const {
    return allocation() + (storage->engine_->settings().slowdowns.empty() ? 0 : aligned(1));
  }
  int flags() const {
    return STARPU_MALLOC_COUNT | (storage->role_ == Storage::Role::scratch ? 0 : STARPU_MALLOC_PINNED);
  }

  static void register_handle(starpu_data_handle_t handle, int home, void* interface) {
    for (int node = 0; node < STARPU_MAXNODES; ++node) {
      of(handle, node) = {of(interface).storage, node == home ? of(interface).pointer : 0};
    }
  }

  static starpu_ssize_t allocate(void* interface, unsigned node) {
    StorageInterface& self = of(interface);
    if constexpr (with_cuda) use_a_gpu_of_starpu();
    self.block = starpu_malloc_on_node_flags(node, self.block_bytes(), self.flags());
    self.pointer = self.block_bytes() > self.allocation() ? aligned(self.block) : self.block;
    if (!self.block) {
      starvation::note_refusal(self.allocation(), starpu_node_get_kind(node) == STARPU_CUDA_RAM);
      return -ENOMEM;
    }
    starvation::note_relief();
    if (self.storage->role_ == Storage::Role::scratch && starpu_node_get_kind(node) == STARPU_CPU_RAM)
      prefer_huge_pages(self.pointer, self.allocation());
    ++self.storage->engine_->profile().allocations;
    return static_cast<starpu_ssize_t>(self.allocation());
  }

  static void free(void* interface, unsigned node) {
    StorageInterface& self = of(interface);
    if constexpr (with_cuda) use_a_gpu_of_starpu();
    self.pointer = 0;
    starpu_free_on_node_flags(node, std::exchange(self.block, 0), self.block_bytes(), self.flags());
    starvation::note_relief();
  }

  static int copy(void* from, unsigned from_node, void* to, unsigned to_node, void* async) {
    Storage& storage = *of(from).storage;
    storage.moved_ += storage.bytes_;
    ++storage.engine_->profile().transfers;
    storage.engine_->profile().bytes_moved += static_cast<Index>(storage.bytes_);
    const double start = Trace::active() ? now() : 0;
    const int status =
        starpu_interface_copy(of(from).pointer, 0, from_node, of(to).pointer, 0, to_node, storage.bytes_, async);
    if (start > 0) {
      const bool goes_on = status == -EAGAIN;
      const double end = goes_on ? start + Engine::transfer_time(from_node, to_node, storage.bytes_) : now();
      Trace::add({from_node, to_node, static_cast<Index>(storage.bytes_), start, end, goes_on});
    }
    return status;
  }

  static starpu_data_interface_ops* operations() {
    static const starpu_data_copy_methods copy_methods{.any_to_any = copy};
    static starpu_data_interface_ops ops{
        .register_data_handle = register_handle,
        .allocate_data_on_node = allocate,
        .free_data_on_node = free,
        // An evicted buffer may be handed to another handle of the same size.
        .cache_data_on_node = [](void* cached, void* from,
                                 unsigned) { of(cached) = std::exchange(of(from), {of(from).storage}); },
        .reuse_data_on_node =
            [](void* to, const void* cached, unsigned) {
              const auto& old = *static_cast<const StorageInterface*>(cached);
              of(to) = {of(to).storage, old.pointer, old.block};
            },
        .copy_methods = &copy_methods,
        .to_pointer = [](void* interface, unsigned) -> void* { return Storage::pointer_in(interface); },
        .get_size = [](starpu_data_handle_t handle) { return of(handle).allocation(); },
        .footprint = [](starpu_data_handle_t handle) { return static_cast<std::uint32_t>(of(handle).allocation()); },
        .compare = [](void* a, void* b) -> int {
          return of(a).allocation() == of(b).allocation() && of(a).flags() == of(b).flags();
        },
        .interfaceid = static_cast<starpu_data_interface_id>(starpu_data_interface_get_next_id()),
        .interface_size = sizeof(StorageInterface),
        .dontcache = 1,  // memory goes back when its tensor does
        .name = const_cast<char*>("yoke"),
    };
    return &ops;
  }
};

Storage::Storage(std::shared_ptr<Engine> engine, std::size_t bytes, Role role)
    : engine_(std::move(engine)), bytes_(bytes), role_(role) {
  // StarPU would retry such an allocation for ever. The others are checked with the task that uses them.
  if (role == Role::persistent && bytes > engine_->host_memory()) {
    throw Error(fmt::format("out of memory: a tensor needs {}, and this machine has {}", format_bytes(bytes),
                            format_bytes(engine_->host_memory())));
  }
}

Storage::Storage(std::shared_ptr<Engine> engine, Array array)
    : engine_(std::move(engine)), bytes_(array.bytes().size()), home_(std::move(array)), written_(true) {}

Storage::~Storage() {
  if (!handle_) return;
  const Engine::Awake awake(*engine_);
  starpu_data_unregister_no_coherency(handle_);
}

starpu_data_handle_t Storage::handle() {
  std::call_once(registered_, [&] {
    StorageInterface interface{this, reinterpret_cast<std::uintptr_t>(home_.bytes().data())};
    starpu_data_register(&handle_, home_ ? STARPU_MAIN_RAM : -1, &interface, StorageInterface::operations());
  });
  return handle_;
}

template <class Use>
void Storage::on_host(int mode, const Use& use) {
  if (starpu_worker_get_id() >= 0)
    throw InputError("a codelet's body must use its arguments, not read or write a Tensor");
  const Engine::Awake awake(*engine_);
  starpu_data_acquire_on_node(handle(), STARPU_MAIN_RAM, static_cast<starpu_data_access_mode>(mode));
  use(pointer_in(&StorageInterface::of(handle_)));
  moved_ = 0;  // the host asked for this copy, so no task is charged
  starpu_data_release_on_node(handle_, STARPU_MAIN_RAM);
}

starpu_data_handle_t Storage::handle_for(bool reads) {
  if (reads && !written_) {
    std::call_once(zeroed_, [&] { on_host(STARPU_W, [&](std::byte* memory) { std::memset(memory, 0, bytes_); }); });
  }
  if (!written_) written_ = true;
  return handle();
}

std::byte* Storage::pointer_in(void* buffer) {
  return reinterpret_cast<std::byte*>(StorageInterface::of(buffer).pointer);
}

void Storage::look_at(const std::function<void(const std::byte*)>& use) {
  handle_for(true);
  on_host(STARPU_R, use);
}

void Storage::read(std::size_t offset, std::span<std::byte> into) {
  look_at([&](const std::byte* memory) { std::memcpy(into.data(), memory + offset, into.size()); });
  const std::scoped_lock lock(failure_mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

/// One core would take longer to copy a large batch of images than a GPU to train on it.
static void copy_in_parts(std::span<const std::byte> from, std::byte* to) {
  if (from.size() < std::size_t{32} << 20) return static_cast<void>(std::ranges::copy(from, to));
  const std::size_t half = from.size() / 2;
  const auto other = std::async(std::launch::async, copy_in_parts, from.first(half), to);
  copy_in_parts(from.subspan(half), to + half);
}

void Storage::write(std::size_t offset, std::span<const std::byte> from) {
  const bool whole = from.size() == bytes_;
  handle_for(!whole);
  on_host(whole ? STARPU_W : STARPU_RW, [&](std::byte* memory) { copy_in_parts(from, memory + offset); });
  set_failure(nullptr);
}

std::shared_ptr<Storage> Storage::copy() {
  auto result = std::make_shared<Storage>(engine_, bytes_, role_);
  if (written_) on_host(STARPU_R, [&](const std::byte* memory) { result->write(0, {memory, bytes_}); });
  return result;
}

void Storage::prefetch(unsigned node) {
  if (!written_) return;
  const Engine::Awake awake(*engine_);
  // Acquiring, unlike StarPU's prefetch, waits for the tasks that are still writing.
  starpu_data_acquire_on_node(handle(), static_cast<int>(node), STARPU_R);
  starpu_data_release_on_node(handle_, static_cast<int>(node));
}

void Storage::discard() { starpu_data_deinitialize_submit(handle()); }

void Storage::set_failure(const std::exception_ptr& failure) {
  if (!failure && !failed_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(failure_mutex_);
  failure_ = failure;
  failed_ = failure != nullptr;
}

}  // namespace yoke::detail
