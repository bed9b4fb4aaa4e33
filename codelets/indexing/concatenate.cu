#include "yoke/codelets/indexing/concatenate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

constexpr int most_parts = 4;

template <class Word>
struct CopyWord {
  const Word* parts[most_parts];
  Index widths[most_parts], width;
  Word* y;

  template <class Position>
  __device__ void operator()(Position i) const {
    const Index row = i / static_cast<Position>(width);
    Index column = i - row * width;
    const Word* from = nullptr;
#pragma unroll
    for (int k = 0; k < most_parts; column -= widths[k++]) {
      if (column >= 0 && column < widths[k]) from = parts[k] + row * widths[k] + column;
    }
    y[i] = *from;
  }
};

/// Copies in the widest words, of at most `Bytes`, that every row is made of.
template <int Bytes>
void copy_words(CudaContext& context, const In<void, 2> (&parts)[most_parts], Out<void, 2> y) {
  using Word = Pack<std::uint8_t, Bytes>;
  CopyWord<Word> copy{.y = static_cast<Word*>(y.data)};
  bool fits = fits_packs<Bytes>(0, static_cast<const std::uint8_t*>(y.data));
  for (int k = 0; k < most_parts && parts[k]; ++k) {
    const Index bytes = parts[k].extent(1) * size_of(y.dtype);
    fits = fits && fits_packs<Bytes>(bytes, static_cast<const std::uint8_t*>(parts[k].data));
    copy.parts[k] = static_cast<const Word*>(parts[k].data);
    copy.width += copy.widths[k] = bytes / Bytes;
  }
  if constexpr (Bytes > 1) {
    if (!fits) return copy_words<Bytes / 2>(context, parts, y);
  }
  for_each_position(context, y.extent(0) * copy.width, copy);
}

}  // namespace

void Concatenate::cuda(CudaContext& context, In<void, 2> a, In<void, 2> b, In<void, 2> c, In<void, 2> d,
                       Out<void, 2> y) {
  copy_words<16>(context, {a, b, c, d}, y);
}

}  // namespace yoke::detail
