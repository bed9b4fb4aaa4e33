#include "yoke/codelets/matmul/narrow_dense.hpp"

#include "yoke/codelets/support/onednn.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class C>
void multiply_in_library(CpuContext& context, const NarrowProduct<C>& p) {
  const Index rows = p.a.rows, columns = p.b.columns;
  const std::array<Index, 9> key{rows,      columns, p.a.columns, p.a.row_stride,   p.b.row_stride,
                                 sizeof(C), !p.bias, !p.added,    context.threads()};
  OneDnnPrimitive& product = context.cached(key, [&] {
    using Type = dnnl::memory::data_type;
    const auto describe = [](const Matrix<const BFloat16>& m) {
      return dnnl::memory::desc({m.rows, m.columns}, Type::bf16,
                                m.is_transposed() ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab);
    };
    const dnnl::memory::desc a = describe(p.a), b = describe(p.b), bias = describe({nullptr, 1, columns, columns});
    const dnnl::memory::desc c({rows, columns}, is_narrow<C> ? Type::bf16 : Type::f32, dnnl::memory::format_tag::ab);
    dnnl::primitive_attr attributes = onednn_attributes();
    dnnl::post_ops sum;
    if (p.added) sum.append_sum();
    attributes.set_post_ops(sum);
    std::vector<std::pair<int, dnnl::memory::desc>> arguments{
        {DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}};
    if (p.bias) arguments.emplace_back(DNNL_ARG_BIAS, bias);
    const dnnl::memory::desc used_bias = p.bias ? bias : dnnl::memory::desc();
#if DNNL_VERSION_MAJOR < 3
    const dnnl::matmul::primitive_desc description({a, b, used_bias, c}, attributes, OneDnn::of(context).engine);
#else
    const dnnl::matmul::primitive_desc description(OneDnn::of(context).engine, a, b, used_bias, c, attributes);
#endif
    return OneDnnPrimitive(context, description, arguments);
  });
  if (p.added) for_each(context, rows * columns, [=](Index i) { store(p.c[i], p.added[i]); });
  product.run(context, {p.a.data, p.b.data, p.c, p.bias});
}

void sum_columns(CpuContext& context, const BFloat16* x, Index rows, Index columns, float* sums) {
  context.parallel_for(columns, std::max<Index>(team_grain / rows, 32), [&](Index first, Index last, int) {
    std::fill(sums + first, sums + last, 0);
    vectorized([=] {
      for (Index row = 0; row < rows; ++row)
        across(last - first, [=](Index i) { sums[first + i] += x[row * columns + first + i]; });
    });
  });
}

template void multiply_in_library(CpuContext&, const NarrowProduct<float>&);
template void multiply_in_library(CpuContext&, const NarrowProduct<BFloat16>&);

}  // namespace yoke::detail
