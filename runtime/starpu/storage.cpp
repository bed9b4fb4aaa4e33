#include "yoke/runtime/starpu/storage.hpp"

#include <cstring>
#include <future>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/handle_moves.hpp"
#include "yoke/runtime/starpu/storage_interface.hpp"
#include "yoke/runtime/starpu/transit_pool.hpp"

namespace yoke::detail {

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
  for (unsigned node = 0; locked_on_ >> node != 0; ++node) engine_->transit_pool(node).unlock(*this);
  starpu_data_unregister_no_coherency(handle_);
}

starpu_data_handle_t Storage::handle() {
  std::call_once(registered_, [&] {
    // From one host memory to another StarPU evicts only what has its home there.
    if (!home_ && role_ != Role::scratch && engine_->emulates_gpus())
      home_ = Array(DType::u8, {static_cast<Index>(bytes_)});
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
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

/// One core would take longer to copy a large batch of images than a GPU to train on it.
static void copy_in_parts(std::span<const std::byte> from, std::byte* to) {
  if (from.size() < std::size_t{32} << 20) return static_cast<void>(std::ranges::copy(from, to));
  const std::size_t half = from.size() / 2;
  auto other = std::async(std::launch::async, copy_in_parts, from.first(half), to);
  copy_in_parts(from.subspan(half), to + half);
  other.get();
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

void Storage::prefetch_after(Storage& token, unsigned node) {
  starpu_task* task = prefetch_task(handle_for(true), token.handle_for(true), node);
  if (starpu_task_submit(task) != 0) starpu_task_destroy(task);  // the task that reads the value then fetches it
}

void Storage::share_with(unsigned node) {
  if (written_) share_handle(handle(), node);
}

void Storage::evict_from(unsigned node) { evict_handle(handle(), node); }

void Storage::forget() { starpu_data_deinitialize_submit(handle()); }

void Storage::discard() { starpu_data_invalidate_submit(handle()); }

// StarPU never evicts from the nodes that it writes through to.
void Storage::set_evictable(unsigned node, bool evictable) {
  const std::scoped_lock lock(mutex_);
  locked_on_ = evictable ? locked_on_ & ~(1U << node) : locked_on_ | 1U << node;
  starpu_data_set_wt_mask(handle(), locked_on_);
}

void Storage::set_failure(const std::exception_ptr& failure) {
  if (!failure && !failed_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
  failed_ = failure != nullptr;
}

}  // namespace yoke::detail
