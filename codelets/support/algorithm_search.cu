#include <algorithm>
#include <cmath>
#include <vector>

#include "yoke/codelets/support/algorithm_search.hpp"
#include "yoke/runtime/cuda/cuda_libraries.cuh"

namespace yoke::detail {
namespace {

/// The least time, in milliseconds, of `timings` calls of `queue`.
float least_time(cudaStream_t stream, int timings, const std::function<void()>& queue) {
  std::vector<Event> marks(timings + 1);
  for (Event& mark : marks) check(cudaEventCreate(mark.out()), "cudaEventCreate");
  for (const Event& mark : marks) {
    queue();  // the first keeps the GPU busy while the host gets ahead
    check(cudaEventRecord(mark, stream), "timing an algorithm");
  }
  check(cudaStreamSynchronize(stream), "timing an algorithm");
  float least = INFINITY;
  for (int i = 0; i < timings; ++i) {
    float time = 0;
    check(cudaEventElapsedTime(&time, marks[i], marks[i + 1]), "timing an algorithm");
    least = std::min(least, time);
  }
  return least;
}

/// In milliseconds, or infinity if it cannot run. A short algorithm is timed again as a replayed CUDA graph, as in a
/// training step, so that the cost of launching on the host does not count.
float time_of(CudaContext& context, const Algorithm& algorithm) {
  constexpr int timings = 3, runs = 2;
  constexpr float long_run = 2;
  cudaStream_t stream = context.stream();
  Owned<void*, cudaFree> workspace;
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  bool works = cudaMalloc(workspace.out(), algorithm.workspace_bytes) == cudaSuccess;
  const auto run = [&] { works = works && algorithm.run(workspace); };
  const auto capture = [&] {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    for (int i = 0; i < runs; ++i) run();
    return cudaStreamEndCapture(stream, graph.out()) == cudaSuccess && works &&
           cudaGraphInstantiate(executable.out(), graph, 0) == cudaSuccess;
  };
  const float once = least_time(stream, 1, run);
  if (!works || !capture()) {
    cudaGetLastError();
    return INFINITY;
  }
  if (once > long_run) return once;
  return least_time(stream, timings, [&] { check(cudaGraphLaunch(executable, stream), "timing an algorithm"); }) / runs;
}

/// A timing alone misses how a kernel overlaps with its neighbours, so a library's own order decides a near tie.
bool is_clearly_less(float milliseconds, float least) {
  constexpr float share = 0.03, microsecond = 1e-3;
  return milliseconds + std::min(share * milliseconds, microsecond) < least;
}

}  // namespace

int fastest_algorithm(CudaContext& context, std::uint64_t key, int count, int trials,
                      const std::function<std::optional<Algorithm>(int number)>& prepare) {
  constexpr float most_milliseconds = 250;  // for one run of each; the libraries list the most promising first
  return context.remembered(key, [&] {
    int fastest = -1;
    float least = INFINITY, spent = 0;
    for (int number = 0; number < count && trials > 0 && spent < most_milliseconds; ++number) {
      const std::optional<Algorithm> algorithm = prepare(number);
      const float time = algorithm ? time_of(context, *algorithm) : INFINITY;
      if (std::isfinite(time)) --trials, spent += time;
      if (is_clearly_less(time, least)) least = time, fastest = number;
    }
    return fastest;
  });
}

}  // namespace yoke::detail
