#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "yoke/runtime/array.hpp"

struct _starpu_data_state;  // NOLINT(readability-identifier-naming): what starpu_data_handle_t points to

namespace yoke::detail {

class Engine;

/// The bytes behind a Tensor: one StarPU data handle, registered when it is first needed.
class Storage {
 public:
  enum class Role {
    persistent,  ///< keeps its value between steps, and starts as zeros
    temporary,   ///< lives within a step, and never gets a handle if it stays within one task
    scratch,     ///< each worker has its own copy, whose contents last for one task
  };

  Storage(std::shared_ptr<Engine> engine, std::size_t bytes, Role role = Role::persistent);
  /// Uses the array's own memory on the host. Tasks must only read it.
  Storage(std::shared_ptr<Engine> engine, Array array);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::size_t bytes() const { return bytes_; }
  Role role() const { return role_; }

  /// The handle for a task that is about to be submitted. If the task reads and nothing wrote yet, writes zeros first.
  _starpu_data_state* handle_for(bool reads);
  /// The memory behind a buffer that StarPU gave to a task.
  static std::byte* pointer_in(void* buffer);

  void read(std::size_t offset, std::span<std::byte> into);
  /// Lends the value where it is on the host. `use` must not throw.
  void look_at(const std::function<void(const std::byte*)>& use);
  void write(std::size_t offset, std::span<const std::byte> from);
  std::shared_ptr<Storage> copy();
  /// Makes the value present on a memory node, unless it has none yet.
  void prefetch(unsigned node);

  // These take effect in the background, once the submitted tasks are done with the value.

  /// Copies the value to a memory node, but not before the last submitted task that writes `token` has ended.
  void prefetch_after(Storage& token, unsigned node);
  /// Copies the value to a memory node once the submitted tasks have written it, without waiting for that.
  void share_with(unsigned node);
  /// Leaves the value on the host, and frees its memory on a node.
  void evict_from(unsigned node);
  /// Forgets the value, so that evicting it copies nothing. The next task must not read it.
  void forget();
  /// Forgets the value and frees its memory.
  void discard();

  /// Whether it comes and goes within a step, and so takes its memory from a TransitPool.
  void set_travels(bool travels) {
    if (travels_.load(std::memory_order_relaxed) != travels) travels_ = travels;
  }
  void set_evictable(unsigned node, bool evictable);

  /// The bytes that were copied for this handle since the last call, which the calling task is charged with.
  std::size_t claim_moved_bytes() { return moved_.load(std::memory_order_relaxed) ? moved_.exchange(0) : 0; }
  /// Marks the value as lost with a failed task, so that `read` throws; null marks it as good again.
  void set_failure(const std::exception_ptr& failure);

 private:
  friend struct StorageInterface;
  template <class Use>
  void on_host(int mode, const Use& use);
  _starpu_data_state* handle();

  std::shared_ptr<Engine> engine_;
  std::size_t bytes_;
  Role role_ = Role::persistent;
  Array home_;

  std::once_flag registered_, zeroed_;
  _starpu_data_state* handle_ = nullptr;
  std::atomic<bool> written_ = false, failed_ = false, travels_ = false;
  std::atomic<std::size_t> moved_ = 0;
  std::atomic<std::uint32_t> locked_on_ = 0;  // a bit for each memory node
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace yoke::detail
