#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "yoke/codelets/conv/conv2d_cudnn.cuh"
#include "yoke/runtime/cuda/cuda_libraries.cuh"

namespace yoke::detail {
namespace {

/// One object of cuDNN's backend interface: a set of attributes, which is finalised before use.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    check(cudnnBackendCreateDescriptor(type, handle_.out()), "describing a convolution");
  }

  template <class T>
  void set(Name name, Type type, std::initializer_list<T> values) {
    is_valid_ = is_valid_ && cudnnBackendSetAttribute(handle_, name, type, std::ssize(values),
                                                      static_cast<const void*>(values.begin())) == CUDNN_STATUS_SUCCESS;
  }
  void set(Name name, std::initializer_list<std::int64_t> values) { set(name, CUDNN_TYPE_INT64, values); }
  void set(Name name, const Descriptor& part) { set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part.handle()}); }
  /// False if cuDNN refused it or one of its attributes.
  bool finalise() { return is_valid_ = is_valid_ && cudnnBackendFinalize(handle_) == CUDNN_STATUS_SUCCESS; }

  /// Returns the part of `values` that was filled.
  template <class T>
  std::span<T> get(Name name, Type type, std::span<T> values) const {
    std::int64_t count = 0;
    if (cudnnBackendGetAttribute(handle_, name, type, std::ssize(values), &count, static_cast<void*>(values.data())) !=
        CUDNN_STATUS_SUCCESS)
      count = 0;
    return values.first(std::min<std::size_t>(count, values.size()));
  }
  /// An attribute that is a list of descriptors of type `type`.
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type, int most) const {
    std::vector<Descriptor> all;
    std::vector<cudnnBackendDescriptor_t> handles(most);
    for (auto& handle : handles) handle = all.emplace_back(type).handle();
    const std::size_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles)).size();
    while (all.size() > count) all.pop_back();
    return all;
  }

  cudnnBackendDescriptor_t handle() const { return handle_; }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
  bool is_valid_ = true;
};

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name x, w, y, convolution, alpha, beta;
};

#define YOKE_NAME(suffix) CUDNN_ATTR_OPERATION_CONVOLUTION_##suffix
/// In the order of `Result`.
constexpr OperationNames operation_names[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, YOKE_NAME(BWD_DATA_DX), YOKE_NAME(BWD_DATA_W),
     YOKE_NAME(BWD_DATA_DY), YOKE_NAME(BWD_DATA_CONV_DESC), YOKE_NAME(BWD_DATA_ALPHA), YOKE_NAME(BWD_DATA_BETA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, YOKE_NAME(BWD_FILTER_X), YOKE_NAME(BWD_FILTER_DW),
     YOKE_NAME(BWD_FILTER_DY), YOKE_NAME(BWD_FILTER_CONV_DESC), YOKE_NAME(BWD_FILTER_ALPHA),
     YOKE_NAME(BWD_FILTER_BETA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, YOKE_NAME(FORWARD_X), YOKE_NAME(FORWARD_W),
     YOKE_NAME(FORWARD_Y), YOKE_NAME(FORWARD_CONV_DESC), YOKE_NAME(FORWARD_ALPHA), YOKE_NAME(FORWARD_BETA)}};
#undef YOKE_NAME

struct Problem {
  Convolution conv;
  Result result;
  int alignment;  ///< of all three tensors, in bytes
};

/// A problem in cuDNN's terms.
class OperationGraph {
 public:
  OperationGraph(cudnnHandle_t cudnn, const Problem& problem) {
    const Convolution& conv = problem.conv;
    const auto& [down, across] = conv.window;
    const OperationNames& names = operation_names[static_cast<int>(problem.result)];
    Descriptor operation(names.type);

    const auto add_tensor = [&](Descriptor::Name name, char id, Index count, Index rows, Index columns, Index depth) {
      Descriptor& tensor = parts_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
      tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                 {conv.precision == Precision::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT});
      tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, depth, rows, columns});
      tensor.set(CUDNN_ATTR_TENSOR_STRIDES, {rows * columns * depth, 1, columns * depth, depth});
      tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
      tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {problem.alignment});
      tensor.finalise();
      operation.set(name, tensor);
    };
    add_tensor(names.x, 'x', conv.samples, conv.rows, conv.columns, conv.channels);
    add_tensor(names.w, 'w', conv.filters, down.size, across.size, conv.channels / conv.groups);
    add_tensor(names.y, 'y', conv.samples, conv.out_rows, conv.out_columns, conv.filters);

    Descriptor& window = parts_.emplace_back(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT});
    window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION});
    window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
    window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {down.padding, across.padding});
    window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {down.padding, across.padding});
    window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {down.dilation, across.dilation});
    window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {down.stride, across.stride});
    window.finalise();

    operation.set(names.convolution, window);
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, {1.0F});
    operation.set(names.beta, CUDNN_TYPE_FLOAT, {0.0F});
    operation.finalise();
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {cudnn});
    graph_.finalise();
    parts_.push_back(std::move(operation));
  }

  /// Engines with their settings, the most promising first. Lists are the same in every process.
  std::vector<Descriptor> candidates(cudnnBackendHeurMode_t list, int most) const {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {list});
    if (!heuristic.finalise()) return {};
    return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most);
  }

 private:
  std::vector<Descriptor> parts_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

/// FFT, Winograd and short sums round differently enough to pull the devices' results apart. An engine that is compiled
/// at run time would add seconds to every start.
bool is_acceptable(const Descriptor& candidate, Precision precision) {
  const std::vector<Descriptor> engine =
      candidate.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engine.empty()) return false;
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerical{};
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behaviour{};
  for (const auto note : engine[0].get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                    CUDNN_TYPE_NUMERICAL_NOTE, numerical)) {
    const bool is_harmless = note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
                             note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision != Precision::f32);
    if (!is_harmless) return false;
  }
  return std::ranges::count(engine[0].get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                      CUDNN_TYPE_BEHAVIOR_NOTE, behaviour),
                            CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

/// A candidate that is ready to run.
class Plan {
 public:
  static std::optional<Plan> of(cudnnHandle_t cudnn, const Descriptor& candidate) {
    Plan plan;
    plan.plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {cudnn});
    plan.plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
    if (!plan.plan_.finalise() ||
        plan.plan_.get<Index>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, {&plan.workspace_bytes, 1})
            .empty()) {
      return std::nullopt;
    }
    return plan;
  }

  cudnnStatus_t run(cudnnHandle_t cudnn, const ConvolutionTensors& tensors, void* workspace) const {
    Descriptor pointers(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pointers.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {'x', 'w', 'y'});
    pointers.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, {tensors.x, tensors.w, tensors.y});
    pointers.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {workspace});
    pointers.finalise();
    return cudnnBackendExecute(cudnn, plan_.handle(), pointers.handle());
  }

  Index workspace_bytes = 0;

 private:
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
};

/// The least of a few timings, in milliseconds, or infinity if the plan cannot run. Each timing replays a CUDA graph,
/// as a training step does, so that the cost of launching on the host does not count.
float time_of(CudaContext& context, const Plan& plan, const ConvolutionTensors& tensors) {
  constexpr int timings = 3, runs = 2;
  cudaStream_t stream = context.stream();
  Owned<void*, cudaFree> workspace;
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  const auto run = [&] { return plan.run(context.cudnn(), tensors, workspace) == CUDNN_STATUS_SUCCESS; };
  const auto capture = [&] {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    bool ran = true;
    for (int i = 0; i < runs; ++i) ran = ran && run();
    return cudaStreamEndCapture(stream, graph.out()) == cudaSuccess && ran &&
           cudaGraphInstantiate(executable.out(), graph, 0) == cudaSuccess;
  };
  if (cudaMalloc(workspace.out(), plan.workspace_bytes) != cudaSuccess || !run() || !capture()) {
    cudaGetLastError();
    return INFINITY;
  }

  Owned<cudaEvent_t, cudaEventDestroy> marks[timings + 1];
  for (auto& mark : marks) check(cudaEventCreate(mark.out()), "cudaEventCreate");
  for (const auto& mark : marks) {
    check(cudaGraphLaunch(executable, stream), "timing a convolution");
    check(cudaEventRecord(mark, stream), "timing a convolution");
  }
  check(cudaStreamSynchronize(stream), "timing a convolution");
  float least = INFINITY;
  for (int i = 0; i < timings; ++i) {
    float time = 0;
    check(cudaEventElapsedTime(&time, marks[i], marks[i + 1]), "timing a convolution");
    least = std::min(least, time / runs);
  }
  return least;
}

/// The number of the fastest among the first few candidates that work, or -1.
int search(CudaContext& context, const Problem& problem, std::span<const Descriptor> candidates,
           const ConvolutionTensors& tensors) {
  constexpr Index largest_workspace = 256 << 20;
  int trials_left = 12, fastest = -1;
  float least = INFINITY;
  for (int number = 0; number < std::ssize(candidates) && trials_left > 0; ++number) {
    if (!is_acceptable(candidates[number], problem.conv.precision)) continue;
    const std::optional<Plan> plan = Plan::of(context.cudnn(), candidates[number]);
    if (!plan || plan->workspace_bytes > largest_workspace) continue;
    const float time = time_of(context, *plan, tensors);
    if (std::isfinite(time)) --trials_left;
    if (time < least) least = time, fastest = number;
  }
  return fastest;
}

/// A plan, with the descriptors that it refers to.
struct Choice {
  OperationGraph graph;
  std::vector<Descriptor> candidates;
  std::optional<Plan> plan;

  Choice(CudaContext& context, const Problem& problem, const ConvolutionTensors& tensors)
      : graph(context.cudnn(), problem) {
    constexpr int most_candidates = 64;
    for (const cudnnBackendHeurMode_t list : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      candidates = graph.candidates(list, most_candidates);
      const int number =
          context.remembered(hash_of(problem, list), [&] { return search(context, problem, candidates, tensors); });
      if (number < 0 || number >= std::ssize(candidates) || !is_acceptable(candidates[number], problem.conv.precision))
        continue;
      if (auto found = Plan::of(context.cudnn(), candidates[number])) {
        plan.emplace(std::move(*found));
        break;
      }
    }
  }
};

}  // namespace

bool cudnn_convolve(CudaContext& context, const Convolution& conv, Result result, const ConvolutionTensors& tensors) {
  if (std::max({conv.x_size(), conv.w_size(), conv.y_size()}) >= Index{1} << 31) return false;
  std::uintptr_t bits = 16;
  for (const void* tensor : {tensors.x, tensors.w, tensors.y}) bits |= reinterpret_cast<std::uintptr_t>(tensor);
  const Problem problem{conv, result, static_cast<int>(bits & -bits)};
  const std::optional<Plan>& plan = context.cached(problem, [&] { return Choice(context, problem, tensors); }).plan;
  if (!plan) return false;
  const Context::Scope scope(context);
  check(plan->run(context.cudnn(), tensors, context.workspace<std::byte>(plan->workspace_bytes)), "a convolution");
  return true;
}

}  // namespace yoke::detail
