#include <algorithm>
#include <bit>

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/reduce/reductions.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

constexpr Index widest_tile = 1024, folded_width = 64;

/// Reduces `rows` rows of `width` elements, which lie `pitch` apart. `fold` narrow rows, a power of two, are taken side
/// by side as one that fills the vectors; they must then be contiguous.
template <class T, class Op>
void reduce_rows(const T* x, Index rows, Index width, Index pitch, Index fold, T scale, T* y) {
  constexpr Op combine;
  if (fold * width == 1) {
    T result = Op::neutral;
    for (Index row = 0; row < rows; ++row) result = combine(result, x[row * pitch]);
    *y = scale * result;
    return;
  }
  alignas(64) T storage[widest_tile];
  T* const results = storage;
  const auto take = [=](const T* from, Index count) {
    across(count, [=](Index i) { results[i] = combine(results[i], from[i]); });
  };
  across(fold * width, [=](Index i) { results[i] = Op::neutral; });
  for (Index row = 0; row < rows; row += fold) take(x + row * pitch, std::min(fold, rows - row) * width);
  for (Index half = fold / 2; half > 0; half /= 2) take(results + half * width, half * width);
  across(width, [=](Index i) { y[i] = scale * results[i]; });
}

template <class T, class Op>
void reduce(CpuContext& context, const T* x, Index outer, Index length, Index inner, T scale, T* y) {
  const Index fold =
      length < 32 ? 1 : std::bit_floor<std::uint64_t>(std::max<Index>(std::min(folded_width / inner, length / 2), 1));
  const Index span = fold * longest_chain, parts = std::max<Index>(divide_up(length, span), 1);
  const Index tiles = divide_up(inner, widest_tile);
  T* const results = parts == 1 ? y : context.workspace<T>(outer * parts * inner);
  const Index work = std::min(length, span) * std::min(inner, widest_tile);
  context.parallel_for(outer * parts * tiles, team_grain / (work + 1) + 1, [&](Index first, Index last, int) {
    vectorized([=] {
      Index o = first / tiles / parts, part = first / tiles % parts, tile = first % tiles;
      for (Index item = first; item < last; ++item) {
        const Index row = part * span, column = tile * widest_tile;
        reduce_rows<T, Op>(x + (o * length + row) * inner + column, std::min(span, length - row),
                           std::min(widest_tile, inner - column), inner, fold, parts == 1 ? scale : 1,
                           results + (o * parts + part) * inner + column);
        if (++tile == tiles) tile = 0, ++part;
        if (part == parts) part = 0, ++o;
      }
    });
  });
  if (parts > 1) reduce<T, Op>(context, results, outer, parts, inner, scale, y);
}

}  // namespace

template <class S>
void Reduce<S>::cpu(CpuContext& context, In<S, 3> x, Out<T, 2> y, Reduction reduction, T scale) {
  if (y.size() == 0) return;
  visit_reduction<T>(reduction, [&]<class Op>(Op) {
    reduce<T, Op>(context, read_as<T>(context, x.data, x.size()), x.extent(0), x.extent(1), x.extent(2), scale, y.data);
  });
}

YOKE_INSTANTIATE_WITH_BF16(Reduce);

}  // namespace yoke::detail
