#include "yoke/codelets/conv/conv2d_cudnn.cuh"
#include "yoke/codelets/support/cudnn_graph.cuh"

namespace yoke::detail {
namespace {

struct Problem {
  Convolution conv;
  Result result;
  int alignment;  ///< of all three tensors, in bytes
};

/// Its tensors are x, w and y, in that order.
CudnnGraph graph_of(const Problem& problem) {
  const auto& [conv, result, alignment] = problem;
  const auto layout = [&](Index count, Index rows, Index columns, Index depth) -> CudnnGraph::Layout {
    return {{count, depth, rows, columns}, {rows * columns * depth, 1, columns * depth, depth}, problem.alignment};
  };
  const Window& window = conv.window;
  const auto x = layout(conv.samples, conv.rows, conv.columns, conv.channels);
  const auto w = layout(conv.filters, window.y.size, window.x.size, conv.channels / conv.groups);
  const auto y = layout(conv.samples, conv.out_rows, conv.out_columns, conv.filters);
  const auto with_window = [&](auto attributes) {
    attributes.set_padding({window.y.padding, window.x.padding}).set_stride({window.y.stride, window.x.stride});
    return attributes.set_dilation({window.y.dilation, window.x.dilation});
  };

  const CudnnGraph graph(conv.precision == Precision::bf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::FLOAT);
  using namespace fe::graph;
  if (result == Result::x)
    CudnnGraph::output(graph->conv_dgrad(graph.input(2, y), graph.input(1, w), with_window(Conv_dgrad_attributes())), 0,
                       x);
  if (result == Result::w)
    CudnnGraph::output(graph->conv_wgrad(graph.input(2, y), graph.input(0, x), with_window(Conv_wgrad_attributes())), 1,
                       w);
  if (result == Result::y)
    CudnnGraph::output(graph->conv_fprop(graph.input(0, x), graph.input(1, w), with_window(Conv_fprop_attributes())), 2,
                       y);
  return graph;
}

std::optional<CudnnGraph> fastest_graph(CudaContext& context, const Problem& problem,
                                        const ConvolutionTensors& tensors) {
  // The only quick engines without tensor cores work on channels-first copies of the tensors.
  const Convolution& conv = problem.conv;
  const Index copied = conv.precision == Precision::f32 ? conv.x_size() + conv.w_size() + conv.y_size() : 0;
  const Index largest_workspace = (128 << 20) + copied * Index{sizeof(float)};
  constexpr int trials = 12;
  for (const fe::HeurMode_t heuristic : {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}) {
    CudnnGraph graph = graph_of(problem);
    if (!graph.list_plans(context, heuristic)) continue;
    // These round differently enough to pull the devices' results apart.
    using enum fe::NumericalNote_t;
    graph->deselect_numeric_notes({DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT, WINOGRAD, WINOGRAD_TILE_4x4,
                                   WINOGRAD_TILE_6x6, WINOGRAD_TILE_13x13});
    if (conv.precision == Precision::f32) graph->deselect_numeric_notes({TENSOR_CORE});
    graph->deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});  // which adds seconds to every start
    graph->deselect_workspace_greater_than(largest_workspace);
    const std::uint64_t key = hash_of(problem, heuristic, largest_workspace, CUDNN_FRONTEND_VERSION);
    if (graph.choose_plan(context, key, trials, {tensors.x, tensors.w, tensors.y})) return graph;
  }
  return std::nullopt;
}

}  // namespace

bool cudnn_convolve(CudaContext& context, const Convolution& conv, Result result, const ConvolutionTensors& tensors) {
  if (std::max({conv.x_size(), conv.w_size(), conv.y_size()}) >= Index{1} << 31) return false;
  std::uintptr_t bits = 16;
  for (const void* tensor : {tensors.x, tensors.w, tensors.y}) bits |= reinterpret_cast<std::uintptr_t>(tensor);
  const Problem problem{conv, result, static_cast<int>(bits & -bits)};
  const auto& graph = context.cached(problem, [&] { return fastest_graph(context, problem, tensors); });
  if (graph) graph->run(context, {tensors.x, tensors.w, tensors.y});
  return graph.has_value();
}

}  // namespace yoke::detail
