#include <algorithm>
#include <cmath>

#include "yoke/codelets/support/algorithm_search.hpp"
#include "yoke/runtime/cuda/cuda_libraries.cuh"

namespace yoke::detail {
namespace {

/// The least of a few timings, in milliseconds, or infinity if it cannot run. Each timing replays a CUDA graph,
/// as a training step does, so that the cost of launching on the host does not count.
float time_of(CudaContext& context, const Algorithm& algorithm) {
  constexpr int timings = 3, runs = 2;
  cudaStream_t stream = context.stream();
  Owned<void*, cudaFree> workspace;
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  const auto run = [&] { return algorithm.run(workspace); };
  const auto capture = [&] {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    bool ran = true;
    for (int i = 0; i < runs; ++i) ran = ran && run();
    return cudaStreamEndCapture(stream, graph.out()) == cudaSuccess && ran &&
           cudaGraphInstantiate(executable.out(), graph, 0) == cudaSuccess;
  };
  if (cudaMalloc(workspace.out(), algorithm.workspace_bytes) != cudaSuccess || !run() || !capture()) {
    cudaGetLastError();
    return INFINITY;
  }

  Event marks[timings + 1];
  for (auto& mark : marks) check(cudaEventCreate(mark.out()), "cudaEventCreate");
  for (const auto& mark : marks) {
    check(cudaGraphLaunch(executable, stream), "timing an algorithm");
    check(cudaEventRecord(mark, stream), "timing an algorithm");
  }
  check(cudaStreamSynchronize(stream), "timing an algorithm");
  float least = INFINITY;
  for (int i = 0; i < timings; ++i) {
    float time = 0;
    check(cudaEventElapsedTime(&time, marks[i], marks[i + 1]), "timing an algorithm");
    least = std::min(least, time / runs);
  }
  return least;
}

}  // namespace

int fastest_algorithm(CudaContext& context, std::uint64_t key, int count, int trials,
                      const std::function<std::optional<Algorithm>(int number)>& prepare) {
  return context.remembered(key, [&] {
    int fastest = -1;
    float least = INFINITY;
    for (int number = 0; number < count && trials > 0; ++number) {
      const std::optional<Algorithm> algorithm = prepare(number);
      const float time = algorithm ? time_of(context, *algorithm) : INFINITY;
      if (std::isfinite(time)) --trials;
      if (time < least) least = time, fastest = number;
    }
    return fastest;
  });
}

}  // namespace yoke::detail
