// In a padded channels-last image, what lies under one row of a kernel is contiguous, as is that row of a filter. So
// each nonzero dy[pixel, filter] adds a multiple of the filter's rows to dx, and of the image's rows to dw. Both are
// one kernel over lists of the nonzeros: by pixel for dx, and by filter for dw.

#include "yoke/codelets/conv/conv2d_sparse.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// The part of dy that is listed at once. What its terms read then stays in the first cache.
constexpr int tile_pixels = 256, tile_filters = 64;

template <class T>
struct Term {
  int source;
  T factor;
};

/// List i is the terms from `starts[i]` up to `starts[i + 1]`, and its sum belongs at `targets[i]`.
template <class T>
struct Lists {
  Term<T>* terms;
  int count = 0;
  std::array<int, tile_pixels + 1> starts;
  std::array<int, tile_pixels> targets;
};

/// For each list, to[target + i] += sum over its terms of factor * from[source + i], for i within `Vectors` vectors.
template <class S, int Vectors, class T>
void add_vectors(const Lists<T>& lists, const T* from, T* to) {
  for (int list = 0; list < lists.count; ++list) {
    typename S::Vector sums[Vectors] = {};
    const Term<T>* const end = lists.terms + lists.starts[list + 1];
    for (const Term<T>* term = lists.terms + lists.starts[list]; term != end; ++term) {
      const T* source = from + term->source;
      asm("" : "+r"(source));  // or each load gets an index register, which costs Intel's cores another operation
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) sums[v] += term->factor * S::load(source + v * S::lanes);
    }
    T* target = to + lists.targets[list];
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v) S::store(target + v * S::lanes, S::load(target + v * S::lanes) + sums[v]);
  }
}

/// The same for `vectors` vectors, in even pieces that fit the registers.
template <int Most = 12, class T>
void add_rows(const Lists<T>& lists, const T* from, T* to, Index vectors) {
  const Index lanes = vector_bytes / sizeof(T);
  for (; vectors >= Most && divide_up(vectors, divide_up(vectors, Most)) == Most; vectors -= Most) {
    vectorized([&]<int Bytes> { add_vectors<Simd<T, Bytes>, Most>(lists, from, to); });
    from += Most * lanes, to += Most * lanes;
  }
  if constexpr (Most > 1) {
    if (vectors > 0) add_rows<Most - 1>(lists, from, to, vectors);
  }
}

/// A few samples with their padding, as many as fill a tile.
struct Padded {
  const Convolution& conv;
  Index pitch = (conv.columns + 2 * Index{conv.window.x.padding}) * conv.channels;
  Index image = (conv.rows + 2 * Index{conv.window.y.padding}) * pitch;
  Index samples = std::clamp<Index>(tile_pixels / conv.out_pixels(), 1, conv.samples);

  Index size() const { return samples * image; }
  /// Where the patch of an output pixel starts.
  int patch_of(int pixel) const {
    const int line = pixel / conv.out_columns;
    return static_cast<int>(line / conv.out_rows * image + Index{line % conv.out_rows} * conv.window.y.stride * pitch +
                            Index{pixel % conv.out_columns} * conv.window.x.stride * conv.channels);
  }
  /// Calls `copy(in_tensor, length, in_padded)` for each row of the images.
  template <class Copy>
  void for_each_row(Index count, const Copy& copy) const {
    const Index length = Index{conv.columns} * conv.channels;
    const Index corner = conv.window.y.padding * pitch + Index{conv.window.x.padding} * conv.channels;
    for (Index line = 0; line < count * conv.rows; ++line)
      copy(line * length, length, corner + line / conv.rows * image + line % conv.rows * pitch);
  }
};

/// Lists the nonzeros of a tile. The lists' counts and targets must be set; one's targets are the other's sources.
template <class T>
void list_terms(const T* dy, Index filters, Lists<T>& by_pixel, Lists<T>& by_filter) {
  std::array<int, tile_filters> next{};
  vectorized([&next, dy, filters, height = by_pixel.count, width = by_filter.count] {
    for (int pixel = 0; pixel < height; ++pixel) {
#pragma omp simd
      for (int k = 0; k < width; ++k) next[k] += dy[pixel * filters + k] != 0;
    }
  });
  by_pixel.starts[0] = by_filter.starts[0] = 0;
  std::inclusive_scan(next.begin(), next.end(), by_filter.starts.begin() + 1);
  std::copy_n(by_filter.starts.begin(), tile_filters, next.begin());

  Term<T>*term = by_pixel.terms, *const transposed = by_filter.terms;
  for (int pixel = 0, width = by_filter.count; pixel < by_pixel.count; ++pixel, dy += filters) {
    std::uint64_t nonzeros = 0;
    vectorized([&nonzeros, dy, width] {
      std::uint64_t bits = 0;
#pragma omp simd reduction(| : bits)
      for (Index k = 0; k < width; ++k) bits |= std::uint64_t{dy[k] != 0} << k;
      nonzeros = bits;
    });
    for (const int patch = by_pixel.targets[pixel]; nonzeros != 0; nonzeros &= nonzeros - 1) {
      const int k = std::countr_zero(nonzeros);
      *term++ = {by_filter.targets[k], dy[k]};
      transposed[next[k]++] = {patch, dy[k]};
    }
    by_pixel.starts[pixel + 1] = static_cast<int>(term - by_pixel.terms);
  }
}

/// Each term costs a load for every multiplication, so this wins only by doing far fewer. The first samples stand for
/// all.
template <class T>
bool is_mostly_zeros(const T* dy, Index size) {
  const int count = static_cast<int>(std::min<Index>(size, 1 << 15));
  int nonzeros = 0;
  vectorized([&nonzeros, dy, count] {
    int sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; ++i) sum += dy[i] != 0;
    nonzeros = sum;
  });
  return 3 * nonzeros <= count;
}

}  // namespace

template <class T>
bool sparse_backward(CpuContext& context, const Convolution& conv, const ConvolutionGradients<T>& g) {
  const Padded padded{conv};
  const Index row = Index{conv.window.x.size} * conv.channels, lanes = vector_bytes / sizeof(T);
  const Index weights = Index{conv.filters} * conv.patch(), outputs = conv.out_pixels() * conv.filters;
  if (context.threads() > 1 || conv.groups > 1 || conv.window.x.dilation > 1 || row % lanes != 0 ||
      std::max(padded.size(), weights) >= Index{1} << 30 || !is_mostly_zeros(g.dy, conv.samples * outputs)) {
    return false;
  }

  T *x = context.workspace<T>(padded.size()), *dx = context.workspace<T>(padded.size());
  constexpr Index tile = Index{tile_pixels} * tile_filters;
  Lists<T> by_pixel{context.workspace<Term<T>>(tile)}, by_filter{context.workspace<Term<T>>(tile)};
  const auto add_tile = [&](const T* dy) {
    list_terms(dy, conv.filters, by_pixel, by_filter);
    for (Index r = 0; r < conv.window.y.size; ++r) {
      const Index down = r * conv.window.y.dilation * padded.pitch;
      if (g.dx) add_rows(by_pixel, g.w + r * row, dx + down, row / lanes);
    }
    for (Index r = 0; r < conv.window.y.size; ++r) {
      const Index down = r * conv.window.y.dilation * padded.pitch;
      if (g.dw) add_rows(by_filter, x + down, g.dw + r * row, row / lanes);
    }
  };

  std::fill_n(x, padded.size(), T{});
  if (g.dw) std::fill_n(g.dw, weights, T{});
  for (Index sample = 0; sample < conv.samples; sample += padded.samples) {
    const Index samples = std::min(padded.samples, conv.samples - sample), start = sample * conv.in_image();
    const auto copy_x = [&](Index at, Index length, Index to) { std::copy_n(g.x + start + at, length, x + to); };
    if (g.dw) padded.for_each_row(samples, copy_x);
    std::fill_n(dx, padded.size(), T{});
    for (int first = 0, pixels = static_cast<int>(samples * conv.out_pixels()); first < pixels; first += tile_pixels) {
      by_pixel.count = std::min(tile_pixels, pixels - first);
      for (int i = 0; i < by_pixel.count; ++i) by_pixel.targets[i] = padded.patch_of(first + i);
      for (int k = 0; k < conv.filters; k += tile_filters) {
        by_filter.count = std::min(tile_filters, conv.filters - k);
        for (int i = 0; i < by_filter.count; ++i) by_filter.targets[i] = (k + i) * conv.patch();
        add_tile(g.dy + sample * outputs + Index{first} * conv.filters + k);
      }
    }
    if (!g.dx) continue;
    padded.for_each_row(samples,
                        [&](Index at, Index length, Index from) { std::copy_n(dx + from, length, g.dx + start + at); });
  }
  return true;
}

template bool sparse_backward(CpuContext&, const Convolution&, const ConvolutionGradients<float>&);
template bool sparse_backward(CpuContext&, const Convolution&, const ConvolutionGradients<double>&);

}  // namespace yoke::detail
