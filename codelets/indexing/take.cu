#include "yoke/codelets/indexing/sorted_positions.hpp"
#include "yoke/codelets/indexing/take.hpp"
#include "yoke/codelets/support/coordinates.cuh"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {
namespace {

/// Sorted terms are summed in chunks of this many first, so that a frequent position, such as that of a padding token,
/// does not hold up its threads.
constexpr Index chunk = 64;

/// The sum of the terms [first, last) of the sorted list that serves (o, i).
template <class T>
__device__ T sum_of_terms(In<T, 3> x, const std::int32_t* sources, Index o, Index i, Index first, Index last) {
  T sum = 0;
#pragma unroll 8
  for (Index term = first; term < last; ++term) {
    const int j = sources[term];
    const T value = x(o, max(j, 0), i);  // a branch would make each load wait for the one before
    sum += j < 0 ? NAN : value;
  }
  return sum;
}

}  // namespace

template <class T>
void TakeAlongAxis<T>::cuda(CudaContext& context, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y) {
  const Positions at{positions, x.extent(1)};
  fill_by_coordinates(context, y, [=] __device__(Index o, Index j, Index i) -> T {
    const Index position = at(o, j, i);
    return at.is_valid(position) ? x(o, position, i) : NAN;
  });
}

template <class T>
void ScatterAdd<T>::cuda(CudaContext& context, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y) {
  const Positions at{positions, y.extent(1)};
  const Index count = x.extent(1);
  // With few positions, each output searching them all is quicker than a sort.
  if (count <= chunk && (count <= 4 || count * y.size() <= 1 << 24)) {
    return fill_by_coordinates(context, y, [=] __device__(Index o, Index k, Index i) -> T {
      T sum = 0;
      for (Index j = 0; j < count; ++j) {
        const Index position = at(o, j, i);
        if (at.target(position) == k) sum += at.is_valid(position) ? x(o, j, i) : NAN;
      }
      return sum;
    });
  }

  const SortedPositions sorted = sort_positions(context, at);
  Out<T, 3> chunks{nullptr, {x.extent(0), count / chunk, x.extent(2)}};
  chunks.data = context.workspace<T>(chunks.size());
  fill_by_coordinates(context, chunks, [=] __device__(Index o, Index c, Index i) -> T {
    const Index first = at.list_of(o, i) * count + c * chunk;
    const bool has_one_target = sorted.keys[first] == sorted.keys[first + chunk - 1];
    return has_one_target ? sum_of_terms(x, sorted.sources, o, i, first, first + chunk) : 0;
  });
  fill_by_coordinates(context, y, [=] __device__(Index o, Index k, Index i) -> T {
    const Index list = at.list_of(o, i), base = list * count, key = list * at.length + k;
    const std::int32_t* sources = sorted.sources + base;
    const Index first = sorted.starts[key] - base, last = sorted.starts[key + 1] - base;
    const Index first_chunk = divide_up(first, chunk), last_chunk = last / chunk;
    if (first_chunk >= last_chunk) return sum_of_terms(x, sources, o, i, first, last);
    T sum = sum_of_terms(x, sources, o, i, first, first_chunk * chunk);
#pragma unroll 8
    for (Index c = first_chunk; c < last_chunk; ++c) sum += chunks(o, c, i);
    return sum + sum_of_terms(x, sources, o, i, last_chunk * chunk, last);
  });
}

YOKE_INSTANTIATE(TakeAlongAxis);
YOKE_INSTANTIATE(ScatterAdd);

}  // namespace yoke::detail
