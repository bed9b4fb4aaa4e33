#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "yoke/runtime/shape.hpp"
#include "yoke/runtime/support/hash.hpp"

// The types behind cudaStream_t, cublasHandle_t and cudnnHandle_t, so that this header needs no CUDA toolkit.
struct CUstream_st;    // NOLINT(readability-identifier-naming)
struct cublasContext;  // NOLINT(readability-identifier-naming)
struct cudnnContext;   // NOLINT(readability-identifier-naming)

namespace yoke {

/// What a worker lends to the bodies that it runs. Each worker has its own, made once; only Yoke derives from it.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Uninitialised memory on this worker's device, aligned to 256 bytes, until the body returns.
  template <class T>
  T* workspace(Index count) {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }

  /// Gives back, when it ends, the workspace that was taken during its life.
  class Scope {
   public:
    explicit Scope(Context& context) : context_(context), used_(context.used_), spills_(context.spills_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      context_.used_ = used_;
      context_.spills_.resize(spills_);
    }

   private:
    Context& context_;
    std::size_t used_, spills_;
  };

  /// This worker's object for `key`, a struct of integers, made by `make()` on first use.
  template <class Key, class Make>
  auto& cached(const Key& key, const Make& make) {
    using Value = decltype(make());
    static char type_tag;
    std::shared_ptr<void>& object = objects_[detail::hash_of(key, reinterpret_cast<std::uintptr_t>(&type_tag))];
    if (!object) {
      object = std::shared_ptr<Value>(new Value(make()));
      ++allocations_;
    }
    return *static_cast<Value*>(object.get());
  }

 protected:
  Context() = default;
  virtual ~Context() = default;

  /// Memory for a request that the task's scratch buffer cannot hold. The next task's buffer is made large enough.
  virtual std::shared_ptr<void> spill(std::size_t bytes) = 0;

  std::unordered_map<std::uint64_t, std::shared_ptr<void>> objects_;
  std::byte* scratch_ = nullptr;
  std::size_t capacity_ = 0, used_ = 0, peak_ = 0;
  Index allocations_ = 0;

 private:
  void* allocate(std::size_t bytes);

  std::vector<std::shared_ptr<void>> spills_;
};

/// What a CPU body is given.
class CpuContext : public Context {
 public:
  /// The size of the OpenMP team that runs this body; usually one.
  int threads() const { return threads_; }

  /// Calls `body(first, last, thread)` on even parts of [0, count), each of at least `grain`. `body` must not throw.
  template <class Body>
  void parallel_for(Index count, Index grain, const Body& body) {
    if (threads_ == 1 || count < 2 * grain) {
      body(Index{0}, count, 0);
    } else {
      split(count, grain, std::cref(body));
    }
  }

 protected:
  int threads_ = 1;

 private:
  std::shared_ptr<void> spill(std::size_t bytes) final;
  void split(Index count, Index grain, const std::function<void(Index, Index, int)>& body) const;
};

/// A CUDA body only queues work on `stream()`. It may be captured once and replayed as part of a CUDA graph, so it
/// must queue the same work whenever its arguments are the same.
class CudaContext : public Context {
 public:
  virtual CUstream_st* stream() const = 0;
  /// Library handles bound to `stream()`, made on first use.
  virtual cublasContext* cublas() = 0;
  virtual cudnnContext* cudnn() = 0;
  virtual int multiprocessors() const = 0;
  /// The result of an algorithm search, which runs once for each key and GPU model and is then kept on disk.
  /// A negative result is a failure, perhaps for want of memory, and is not kept.
  virtual int remembered(std::uint64_t key, const std::function<int()>& search) = 0;
};

}  // namespace yoke
