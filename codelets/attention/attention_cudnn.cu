#include <bit>

#include "yoke/codelets/attention/fused_attention.hpp"
#include "yoke/codelets/support/cudnn_graph.cuh"

namespace yoke::detail {
namespace {

enum TensorNumber { q, k, v, y, log_sums, dy, dq, dk, dv };

struct Problem {
  AttentionForm form;
  std::uint64_t scale_bits;
  Index is_backward;
};

CudnnGraph graph_of(const Problem& problem) {
  const AttentionForm& form = problem.form;
  const auto layout = [&](const HeadLayout& strides, Index heads, Index steps) -> CudnnGraph::Layout {
    return {{form.stacks, heads, steps, form.features}, {strides.stack, strides.head, strides.step, 1}};
  };
  const auto of_q = layout(form.q, form.heads, form.queries), of_y = layout(form.y(), form.heads, form.queries);
  const auto of_k = layout(form.k, form.key_heads, form.keys), of_v = layout(form.v, form.key_heads, form.keys);
  const CudnnGraph::Layout of_rows{{form.stacks, form.heads, form.queries, 1},
                                   {form.heads * form.queries, form.queries, 1, 1}};
  const auto with_options = [&](auto attributes) {
    return attributes.set_attn_scale(static_cast<float>(std::bit_cast<double>(problem.scale_bits)))
        .set_causal_mask(form.is_causal != 0);
  };

  const CudnnGraph graph(fe::DataType_t::BFLOAT16);
  const CudnnGraph::Node queries = graph.input(q, of_q), keys = graph.input(k, of_k), values = graph.input(v, of_v);
  if (!problem.is_backward) {
    const auto [result, sums] =
        graph->sdpa(queries, keys, values, with_options(fe::graph::SDPA_attributes().set_generate_stats(true)));
    CudnnGraph::output(result, y, of_y);
    CudnnGraph::output(sums, log_sums, of_rows)->set_data_type(fe::DataType_t::FLOAT);
    return graph;
  }
  const CudnnGraph::Node sums = graph.input(log_sums, of_rows);
  sums->set_data_type(fe::DataType_t::FLOAT);
  const auto gradients = graph->sdpa_backward(queries, keys, values, graph.input(y, of_y), graph.input(dy, of_y), sums,
                                              with_options(fe::graph::SDPA_backward_attributes()));
  CudnnGraph::output(gradients[0], dq, of_q);
  CudnnGraph::output(gradients[1], dk, of_k);
  CudnnGraph::output(gradients[2], dv, of_v);
  return graph;
}

bool run(CudaContext& context, const NarrowAttention& in, std::initializer_list<const void*> tensors,
         const std::function<void()>& own_kernel) {
  constexpr Index short_sequence = 128;
  if (in.mask || in.step || std::min(in.form.queries, in.form.keys) <= short_sequence) return false;
  // Before 9.15.1, a CUDA graph that is replayed reads out of bounds unless the lengths are whole tiles.
  if (cudnnGetVersion() < 91501 && (in.form.queries % 128 != 0 || in.form.keys % 128 != 0)) return false;
  const Problem problem{in.form, std::bit_cast<std::uint64_t>(in.factors.scale), tensors.size() > dy};
  const auto& graph = context.cached(problem, [&]() -> std::optional<CudnnGraph> {
    CudnnGraph made = graph_of(problem);
    // Each plan is compiled when it is built, so only the first that works is tried.
    const bool works = made.list_plans(context, fe::HeurMode_t::A) &&
                       made.choose_plan(context, hash_of(problem, CUDNN_FRONTEND_VERSION), 1, tensors, own_kernel);
    return works ? std::optional(made) : std::nullopt;
  });
  if (graph) graph->run(context, tensors);
  return graph.has_value();
}

}  // namespace

bool cudnn_attend(CudaContext& context, const NarrowAttention& in, BFloat16* y, float* log_sums) {
  return run(context, in, {in.q + in.form.q.offset, in.k + in.form.k.offset, in.v + in.form.v.offset, y, log_sums},
             [&] { flash_attend(context, in, y, log_sums); });
}

bool cudnn_attend_back(CudaContext& context, const NarrowAttention& in, const BFloat16* y, const float* log_sums,
                       const AttentionGradients<BFloat16>& g) {
  const Index of_q = in.form.q.offset, of_k = in.form.k.offset, of_v = in.form.v.offset;
  return g.dq && g.dk && g.dv &&
         run(context, in,
             {in.q + of_q, in.k + of_k, in.v + of_v, y, log_sums, g.dy, g.dq + of_q, g.dk + of_k, g.dv + of_v},
             [&] { flash_attend_back(context, in, y, log_sums, g); });
}

}  // namespace yoke::detail
