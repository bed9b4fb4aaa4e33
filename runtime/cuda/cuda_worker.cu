#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include <starpu.h>

#include "yoke/runtime/cuda/cuda_libraries.cuh"
#include "yoke/runtime/cuda/cuda_worker.hpp"
#include "yoke/runtime/cuda/gpu_part.cuh"
#include "yoke/runtime/cuda/task_ends.cuh"
#include "yoke/runtime/fused_kernel.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail {
namespace {

using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// A GPU idles for microseconds between two graphs, so a task that repeats gets a second graph that holds this many.
constexpr int unrolled_repeats = 16;

/// What a worker remembers of a task. A CUDA graph holds addresses, so it is good only while the memory stays put.
struct Replay {
  std::uint64_t task;
  std::vector<void*> memory;
  Executable graph, unrolled;
  bool tried_unrolling = false;
  bool warm = false;  ///< has run on this memory without allocating, so it can be captured
  int captures_left = 8;
};

class CudaRunner final : public RunnerFor<CudaContext> {
 public:
  CudaRunner(Engine& engine, int worker)
      : engine_(engine),
        device_(starpu_worker_get_devid(worker)),
        node_(starpu_worker_get_memory_node(worker)),
        hardware_(engine.kinds()[engine.kind_of(worker, false)].hardware),
        stream_(starpu_cuda_get_local_stream()),
        multiprocessors_(starpu_cuda_get_device_properties(worker)->multiProcessorCount) {
    if (const std::optional<int> part = engine.settings().gpu_multiprocessors) {
      part_.emplace(device_, *part);
      multiprocessors_ = *part;
      leave_starpus_stream();
    }
  }

  ~CudaRunner() override {
    cudaSetDevice(device_);
    objects_.clear();  // they may refer to the library handles
  }

  const Engine& engine() const { return engine_; }
  cudaStream_t stream() const override { return stream_; }
  int multiprocessors() const override { return multiprocessors_; }

  cudaStream_t new_stream() const {
    if (part_) return part_->new_stream();
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    return stream;
  }

  cublasHandle_t cublas() override {
    if (cublas_) return cublas_;
    ++allocations_;
    const std::size_t bytes = std::min<std::size_t>(32 << 20, libraries_share(starpu_memory_get_total(node_)));
    check(cudaMalloc(cublas_workspace_.out(), bytes), "allocating cuBLAS's workspace");
    check(cublasCreate(cublas_.out()), "cublasCreate");
    check(cublasSetStream(cublas_, stream_), "cublasSetStream");
    // With a workspace of its own, cuBLAS allocates nothing later, not even inside a graph.
    check(cublasSetWorkspace(cublas_, cublas_workspace_, bytes), "cublasSetWorkspace");
    return cublas_;
  }

  cudnnHandle_t cudnn() override {
    if (cudnn_) return cudnn_;
    ++allocations_;
    check(cudnnCreate(cudnn_.out()), "cudnnCreate");
    check(cudnnSetStream(cudnn_, stream_), "cudnnSetStream");
    return cudnn_;
  }

  int remembered(std::uint64_t key, const std::function<int()>& search) override {
    Tuning& choice = engine_.tunings().at(hash_of(key, hardware_, cudnnGetVersion()), "algorithm");
    if (choice.known()) return static_cast<int>(choice.value());
    const Stopwatch watch;
    const int found = search();
    engine_.profile().search_seconds += watch.seconds();
    if (found >= 0) choice.set(found);
    return found;
  }

 private:
  /// Only when it must, since each task then takes two more calls to end.
  void leave_starpus_stream() {
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    // Whatever may be bound to the old stream is made again when it is next needed.
    replays_.clear();
    objects_.clear();
    cudnn_ = {};
    cublas_ = {};
    cublas_workspace_ = {};
    stream_ = *own_stream_.out() = new_stream();
    ends_.emplace(node_);
  }

  /// Another worker of this GPU would not queue its kernels behind a tail.
  bool has_tail(const Job& job) const {
    return job.task.run.tail_calls > 0 && !job.call_times &&
           std::ranges::count(engine_.workers(), node_, &Worker::memory_node) == 1;
  }

  void execute(const Job& job) override {
    cudaGetLastError();  // StarPU leaves that of an allocation which it retried
    if (has_tail(job) && !ends_) leave_starpus_stream();
    if (has_tail(job)) ends_->prepare_tail();
    try {
      queue(job);
    } catch (...) {
      if (ends_) cudaStreamSynchronize(stream_);
      throw;
    }
    if (ends_) has_tail(job) ? ends_->end_task_before_tail(stream_) : ends_->end_task(stream_);
  }

  void queue(const Job& job) {
    if (job.call_times) return launch_timed(job);
    if (!has_tail(job) && Parts(job).run_in_one_kernel<CudaContext>(*this, job.repeats)) return;
    Replay& replay = replay_of(job);
    for (int left = job.repeats; left > 0;) left -= launch_repeats(job, replay, left);
  }

  /// Launches at least one repeat and at most `left`, and says how many.
  int launch_repeats(const Job& job, Replay& replay, int left) {
    if (replay.warm && !replay.graph && replay.captures_left > 0) {
      replay.graph = capture(job, 1);
      replay.captures_left = replay.graph ? replay.captures_left - 1 : 0;
    }
    if (!replay.graph) {
      const Index before = allocations_;
      launch(job);
      replay.warm = allocations_ == before;
      return 1;
    }
    if (left >= unrolled_repeats && !std::exchange(replay.tried_unrolling, true))
      replay.unrolled = capture(job, unrolled_repeats);
    const bool unrolls = left >= unrolled_repeats && replay.unrolled;
    check(cudaGraphLaunch(unrolls ? replay.unrolled : replay.graph, stream_), "cudaGraphLaunch");
    return unrolls ? unrolled_repeats : 1;
  }

  std::shared_ptr<void> spill(std::size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating a workspace of " + format_bytes(bytes));
    // Counted, so that StarPU evicts tensors to stay within its limit.
    starpu_memory_allocate(node_, bytes, STARPU_MEMORY_OVERFLOW);
    return {memory, [node = node_, bytes](void* spilled) {
              cudaFree(spilled);  // which waits for the kernels that use it
              starpu_memory_deallocate(node, bytes);
            }};
  }

  void launch(const Job& job) {
    Parts calls(job);
    launch_all_but(job.task.run.tail_calls, calls);
    if (has_tail(job)) ends_->start_tail(stream_);
    launch_all_but(0, calls);
  }

  void launch_all_but(int left, Parts& calls) {
    while (calls.size() > left) {
      const std::string_view name = calls.front().bodies->name;
      calls.run_next<CudaContext>(*this);
      check(cudaGetLastError(), name);
    }
  }

  /// Fuses nothing, so that each call has a time.
  void launch_timed(const Job& job) {
    std::vector<Event> events(job.task.run.calls.size() + 1);
    for (Event& event : events) check(cudaEventCreate(event.out()), "cudaEventCreate");
    auto next = events.begin();
    const auto mark = [&] { check(cudaEventRecord(*next++, stream_), "cudaEventRecord"); };
    launch(job);  // keeps the GPU busy, so that the timed calls are queued ahead and do not wait for the host
    mark();
    for_each_call(job, [&](const Call& call, void* const* memory) {
      call.bodies->cuda(*this, call, memory);
      check(cudaGetLastError(), call.bodies->name);
      mark();
    });
    check(cudaStreamSynchronize(stream_), job.task.run.name);
    for (std::size_t i = 0; i + 1 < events.size(); ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events[i], events[i + 1]), "cudaEventElapsedTime");
      job.call_times[i] = milliseconds * 1e3;
    }
  }

  Replay& replay_of(const Job& job) {
    constexpr std::size_t most_replays = 512;
    auto known = std::ranges::find(replays_, job.task.identity(), &Replay::task);
    if (known == replays_.end()) {
      if (replays_.size() == most_replays) replays_.pop_back();
      known = replays_.insert(replays_.begin(), Replay{job.task.identity()});
    }
    replays_.splice(replays_.begin(), replays_, known);

    std::vector<void*>& memory = known->memory;
    if (memory.empty() || memory.back() != job.workspace.data() ||
        !std::equal(job.operands.begin(), job.operands.end(), memory.begin())) {
      memory.assign(job.operands.begin(), job.operands.end());
      memory.push_back(job.workspace.data());
      known->graph = {};
      known->unrolled = {};
      known->warm = known->tried_unrolling = false;
    }
    return *known;
  }

  /// Null if the bodies cannot be captured or are quicker launched directly.
  Executable capture(const Job& job, int repeats) {
    const Index before = allocations_;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    bool launched = true;
    try {
      for (int repeat = 0; repeat < repeats; ++repeat) launch(job);
    } catch (...) {
      launched = false;  // a real fault comes again when the bodies are launched directly
    }
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    Executable executable;
    std::size_t nodes = 0;
    const bool captured = cudaStreamEndCapture(stream_, graph.out()) == cudaSuccess && launched &&
                          allocations_ == before && cudaGraphGetNodes(graph, nullptr, &nodes) == cudaSuccess &&
                          nodes > 1 && cudaGraphInstantiate(executable.out(), graph, 0) == cudaSuccess;
    cudaGetLastError();
    ++allocations_;
    return captured ? std::move(executable) : Executable();
  }

  Engine& engine_;
  int device_;
  unsigned node_;
  std::uint64_t hardware_;
  std::optional<GpuPart> part_;
  Stream own_stream_;
  std::optional<TaskEnds> ends_;  // once the kernels run on that
  cudaStream_t stream_;
  int multiprocessors_;
  Owned<void*, cudaFree> cublas_workspace_;
  Owned<cublasHandle_t, cublasDestroy> cublas_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  std::list<Replay> replays_;  // the most recently used first
};

}  // namespace

std::filesystem::path cache_folder(CudaContext& context) {
  return dynamic_cast<CudaRunner&>(context).engine().settings().cache;
}

cudaStream_t new_stream(CudaContext& context) { return dynamic_cast<CudaRunner&>(context).new_stream(); }

std::string gpu_name(int worker) { return starpu_cuda_get_device_properties(worker)->name; }

std::unique_ptr<Runner> make_cuda_runner(Engine& engine, int worker) {
  return std::make_unique<CudaRunner>(engine, worker);
}

}  // namespace yoke::detail
