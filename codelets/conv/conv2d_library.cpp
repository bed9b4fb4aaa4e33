#include "yoke/codelets/conv/conv2d_library.hpp"

#include <optional>

#include "yoke/codelets/conv/conv2d_sparse.hpp"
#include "yoke/codelets/conv/conv2d_winograd.hpp"
#include "yoke/codelets/support/onednn.hpp"

namespace yoke::detail {
namespace {

using Description = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;

enum Direction { forward, forward_with_bias, backward_data, backward_weights };

/// The convolution in oneDNN's terms. Images stay channels-last, and oneDNN chooses the layout of the weights.
struct Problem {
  Description x, y, stored_w, any_w, bias;
  dnnl::memory::dims strides, dilations, padding;

  explicit Problem(const Convolution& conv)
      : x({conv.samples, conv.channels, conv.rows, conv.columns}, f32, Tag::nhwc),
        y({conv.samples, conv.filters, conv.out_rows, conv.out_columns}, f32, Tag::nhwc),
        bias({conv.filters}, f32, Tag::x),
        strides{conv.window.y.stride, conv.window.x.stride},
        dilations{conv.window.y.dilation - 1, conv.window.x.dilation - 1},
        padding{conv.window.y.padding, conv.window.x.padding} {
    dnnl::memory::dims w{conv.filters / conv.groups, conv.channels / conv.groups, conv.window.y.size,
                         conv.window.x.size};
    if (conv.groups > 1) w.insert(w.begin(), conv.groups);
    stored_w = {w, f32, conv.groups > 1 ? Tag::gohwi : Tag::ohwi};
    any_w = {w, f32, Tag::any};
  }

  /// The one place where oneDNN 2 and 3 differ. `head` and `tail` go before and after the geometry.
  template <class Operation, class... Head, class... Tail>
  dnnl::primitive_desc describe(const dnnl::engine& engine, const std::tuple<Head...>& head,
                                const Tail&... hint) const {
    return std::apply(
        [&](const auto&... first) {
#if DNNL_VERSION_MAJOR >= 3
          return typename Operation::primitive_desc(engine, first..., strides, dilations, padding, padding, hint...,
                                                    onednn_attributes());
#else
          const typename Operation::desc operation(first..., strides, dilations, padding, padding);
          return typename Operation::primitive_desc(operation, onednn_attributes(), engine, hint...);
#endif
        },
        head);
  }

  dnnl::primitive_desc describe(const dnnl::engine& engine, Direction direction) const {
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    if (direction == forward || direction == forward_with_bias) {
      const Description b = direction == forward ? Description() : bias;
      return describe<dnnl::convolution_forward>(engine,
                                                 std::tuple(dnnl::prop_kind::forward_training, direct, x, any_w, b, y));
    }
    const dnnl::convolution_forward::primitive_desc hint(describe(engine, forward).get());
    return direction == backward_data
               ? describe<dnnl::convolution_backward_data>(engine, std::tuple(direct, x, any_w, y), hint)
               : describe<dnnl::convolution_backward_weights>(engine, std::tuple(direct, x, any_w, y), hint);
  }
};

/// One direction of one convolution, with the reorder between the stored weights and the layout that it wants.
struct Plan {
  OneDnnPrimitive convolve, reorder;
  Index weight_count;
};

std::optional<Plan> make_plan(CpuContext& context, const Convolution& conv, Direction direction) {
  const Problem problem(conv);
  const dnnl::engine& engine = OneDnn::of(context).engine;
  dnnl::primitive_desc description;
  try {
    description = problem.describe(engine, direction);
  } catch (const dnnl::error&) {
    return std::nullopt;
  }
  if (std::string_view(description.impl_info_str()).starts_with("ref"))
    return std::nullopt;  // a matrix product is faster

  const bool gives_weights = direction == backward_weights;
  const Description w = gives_weights ? description.diff_weights_desc(0) : description.weights_desc(0);
  const Description from = gives_weights ? w : problem.stored_w, to = gives_weights ? problem.stored_w : w;
  std::vector<std::pair<int, Description>> arguments{
      {direction == backward_data ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, problem.x},
      {gives_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, w},
      {direction >= backward_data ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST, problem.y}};
  if (direction == forward_with_bias) arguments.emplace_back(DNNL_ARG_BIAS, problem.bias);
  const dnnl::reorder::primitive_desc reorder(engine, from, engine, to, onednn_attributes());
  return Plan{{context, description, arguments},
              {context, reorder, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}},
              static_cast<Index>(w.get_size() / sizeof(float))};
}

bool run(CpuContext& context, const Convolution& conv, Direction direction, const float* x, const float* w,
         const float* y, const float* b = nullptr) {
  struct Key {
    Convolution conv;
    Direction direction;
  };
  auto& plan = context.cached(Key{conv, direction}, [&] { return make_plan(context, conv, direction); });
  if (!plan) return false;
  const Context::Scope scope(context);
  const float* blocked = context.workspace<float>(plan->weight_count);
  if (direction != backward_weights) plan->reorder.run(context, {w, blocked});
  plan->convolve.run(context, {x, blocked, y, b});
  if (direction == backward_weights) plan->reorder.run(context, {blocked, w});
  return true;
}

}  // namespace

bool library_forward(CpuContext& context, const Convolution& conv, const float* x, const float* w, const float* b,
                     float* y) {
  if (suits_winograd(context, conv)) return winograd_forward(context, conv, x, w, b, y), true;
  return run(context, conv, b ? forward_with_bias : forward, x, w, y, b);
}

bool library_backward(CpuContext& context, const Convolution& conv, const ConvolutionGradients<float>& g) {
  if (sparse_backward(context, conv, g)) return true;
  if (suits_winograd(context, conv)) return winograd_backward(context, conv, g), true;
  return (!g.dx || run(context, conv, backward_data, g.dx, g.w, g.dy)) &&
         (!g.dw || run(context, conv, backward_weights, g.x, g.dw, g.dy));
}

}  // namespace yoke::detail
