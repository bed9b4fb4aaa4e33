#include <memory>

#include "yoke/codelets/support/side_by_side.hpp"
#include "yoke/runtime/cuda/cuda_libraries.cuh"
#include "yoke/runtime/cuda/cuda_worker.hpp"

namespace yoke::detail {
namespace {

/// A second stream of a worker.
class Branch final : public CudaContext {
 public:
  explicit Branch(CudaContext& trunk) : trunk_(trunk) {
    *stream_.out() = new_stream(trunk);
    check(cudaEventCreateWithFlags(event_.out(), cudaEventDisableTiming), "cudaEventCreate");
  }
  ~Branch() override { objects_.clear(); }  // they may refer to the library handle

  cudaStream_t stream() const override { return stream_; }
  cublasHandle_t cublas() override { throw Error("a side branch of a CUDA body cannot use cuBLAS"); }
  cudnnHandle_t cudnn() override {
    if (cudnn_) return cudnn_;
    check(cudnnCreate(cudnn_.out()), "cudnnCreate");
    check(cudnnSetStream(cudnn_, stream_), "cudnnSetStream");
    return cudnn_;
  }
  int multiprocessors() const override { return trunk_.multiprocessors(); }
  int remembered(std::uint64_t key, const std::function<int()>& search) override {
    return trunk_.remembered(key, search);
  }

  void run(const std::function<void(CudaContext&)>& aside, const std::function<void()>& main) {
    const Scope lent(trunk_), own(*this);
    order(trunk_.stream(), stream_);
    is_busy = true;
    try {
      aside(*this);
      main();
    } catch (...) {
      join();
      throw;
    }
    join();
  }

  bool is_busy = false;

 private:
  /// The trunk lends all workspace, and gets none of it back before the join, so the two streams never share any.
  std::shared_ptr<void> spill(std::size_t bytes) override {
    return {std::shared_ptr<void>(), trunk_.workspace<std::byte>(static_cast<Index>(bytes))};
  }

  void order(cudaStream_t first, cudaStream_t then) {
    check(cudaEventRecord(event_, first), "cudaEventRecord");
    check(cudaStreamWaitEvent(then, event_), "cudaStreamWaitEvent");
  }

  void join() {
    is_busy = false;
    order(stream_, trunk_.stream());
  }

  CudaContext& trunk_;
  Stream stream_;
  Event event_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
};

}  // namespace

void side_by_side(CudaContext& context, const std::function<void(CudaContext&)>& aside,
                  const std::function<void()>& main) {
  for (int number = 0;; ++number) {
    Branch& branch = context.cached(number, [&] { return Branch(context); });
    if (!branch.is_busy) return branch.run(aside, main);
  }
}

}  // namespace yoke::detail
