#include "yoke/codelets/conv/conv2d_winograd.hpp"

#include <algorithm>
#include <array>

#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/vectorized.hpp"

// A 4x4 tile of x and a filter are each transformed to 16 points. At each point the sum over channels is then a matrix
// product, and the 16 results are transformed to a 2x2 tile of y. The backward pass takes the transposed steps.
namespace yoke::detail {
namespace {

constexpr int points = 16, widest_vector = 16;

// The transforms along one axis.
constexpr auto from_x = [](const auto& x) { return std::array{x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; };
constexpr auto to_dx = [](const auto& p) { return std::array{p[0], p[1] - p[2] + p[3], p[1] + p[2] - p[0], -p[3]}; };
constexpr auto from_w = [](const auto& w) {
  return std::array{w[0], (w[0] + w[2] + w[1]) / 2, (w[0] + w[2] - w[1]) / 2, w[2]};
};
constexpr auto to_dw = [](const auto& p) {
  return std::array{p[0] + (p[1] + p[2]) / 2, (p[1] - p[2]) / 2, (p[1] + p[2]) / 2 + p[3]};
};
constexpr auto to_y = [](const auto& p) { return std::array{p[0] + p[1] + p[2], p[1] - p[2] - p[3]}; };
constexpr auto from_dy = [](const auto& y) { return std::array{y[0], y[0] + y[1], y[0] - y[1], -y[1]}; };

/// Where each entry of a square has its channels.
template <class T, std::size_t Side>
using Square = std::array<std::array<T*, Side>, Side>;

/// Applies `along` to the rows and then to the columns of a square, for each of `depth` channels.
template <bool Adds = false, class From, std::size_t Side, std::size_t NewSide, class Along>
void transform(const Square<From, Side>& from, const Square<float, NewSide>& to, Index depth, Along along) {
  vectorized([&]<int Bytes> {
    using S = Simd<float, Bytes>;
    for (Index c = 0; c < depth; c += S::lanes) {
      std::array<std::array<typename S::Vector, Side>, NewSide> columns;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < Side; ++i) {
        std::array<typename S::Vector, Side> row;
#pragma GCC unroll 4
        for (std::size_t j = 0; j < Side; ++j) row[j] = S::load(from[i][j] + c);
        const auto new_row = along(row);
#pragma GCC unroll 4
        for (std::size_t j = 0; j < NewSide; ++j) columns[j][i] = new_row[j];
      }
#pragma GCC unroll 4
      for (std::size_t j = 0; j < NewSide; ++j) {
        const auto column = along(columns[j]);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < NewSide; ++i)
          S::store(to[i][j] + c, Adds ? S::load(to[i][j] + c) + column[i] : column[i]);
      }
    }
  });
}

template <std::size_t Side, class Place>
auto square_of(const Place& place) {
  std::array<std::array<decltype(place(0, 0)), Side>, Side> square;
  for (int i = 0; i < Side; ++i) {
    for (int j = 0; j < Side; ++j) square[i][j] = place(i, j);
  }
  return square;
}

/// A matrix for each point.
class Planes {
 public:
  Planes(CpuContext& context, Index rows, Index depth)
      : depth_(depth),
        stride_(rows * depth + widest_vector),  // or all would share the same sets of the cache
        data_(context.workspace<float>(points * stride_)) {}

  Matrix<float> at(int point, Index rows) const { return {data_ + point * stride_, rows, depth_, depth_}; }
  Square<float, 4> row(Index number) const {
    return square_of<4>([&](int i, int j) { return data_ + (4 * i + j) * stride_ + number * depth_; });
  }

 private:
  Index depth_, stride_;
  float* data_;
};

class Tiles {
 public:
  Tiles(CpuContext& context, const Convolution& conv)
      : conv_(conv), depth_(std::max(conv.channels, conv.filters)), outside_(context.workspace<float>(2 * depth_)) {
    std::fill_n(outside_, 2 * depth_, 0.0F);
  }

  static Index count(const Convolution& conv) {
    return conv.samples * divide_up(conv.out_rows, 2) * divide_up(conv.out_columns, 2);
  }

  /// The tiles that are worked on together. Their points should stay in the cache, unless the filters' cannot.
  Index batch() const {
    const Index wanted = Index{conv_.channels} * conv_.filters <= 128 * 128 ? 96 : 256;
    return divide_up(count(conv_), divide_up(count(conv_), wanted));
  }

  template <class T>
  Square<T, 4> of_input(T* x, Index tile) const {
    return of<4>(x, tile, conv_.rows, conv_.columns, conv_.channels, conv_.window.y.padding, conv_.window.x.padding);
  }
  template <class T>
  Square<T, 2> of_output(T* y, Index tile) const {
    return of<2>(y, tile, conv_.out_rows, conv_.out_columns, conv_.filters, 0, 0);
  }
  template <class T>
  Square<T, 3> of_filter(T* w, Index filter) const {
    return square_of<3>([&](int i, int j) { return w + (9 * filter + 3 * i + j) * conv_.channels; });
  }

 private:
  /// What lies outside the image is read as zeros, and written where nothing reads it.
  template <std::size_t Side, class T>
  Square<T, Side> of(T* images, Index tile, int rows, int columns, int depth, int above, int left) const {
    const Index down = divide_up(conv_.out_rows, 2), across = divide_up(conv_.out_columns, 2), line = tile / across;
    const Index top = line % down * 2 - above, first = tile % across * 2 - left, image = line / down * rows;
    return square_of<Side>([&](int i, int j) -> T* {
      const bool is_inside = is_within(top + i, rows) && is_within(first + j, columns);
      return is_inside ? images + ((image + top + i) * columns + first + j) * depth
                       : outside_ + (std::is_const_v<T> ? 0 : depth_);
    });
  }

  const Convolution& conv_;
  Index depth_;
  float* outside_;
};

Planes transformed_filters(CpuContext& context, const Convolution& conv, const Tiles& tiles, const float* w) {
  const Planes filters(context, conv.filters, conv.channels);
  for (Index k = 0; k < conv.filters; ++k) transform(tiles.of_filter(w, k), filters.row(k), conv.channels, from_w);
  return filters;
}

}  // namespace

bool suits_winograd(const CpuContext& context, const Convolution& conv) {
  const auto is_plain = [](const Slide& slide) { return slide.size == 3 && slide.stride == 1 && slide.dilation == 1; };
  const auto is_deep = [](int depth) { return depth >= 64 && depth % widest_vector == 0; };
  // In a small image of odd size, many outputs of the last tiles are wasted.
  const bool fills_tiles = 3 * Tiles::count(conv) <= conv.samples * conv.out_pixels();
  return context.threads() == 1 && conv.groups == 1 && is_plain(conv.window.y) && is_plain(conv.window.x) &&
         is_deep(conv.channels) && is_deep(conv.filters) && fills_tiles && Tiles::count(conv) >= 128;
}

void winograd_forward(CpuContext& context, const Convolution& conv, const float* x, const float* w, const float* b,
                      float* y) {
  constexpr int shared_point = 5;  // every output of a tile includes it once
  const Context::Scope scope(context);
  const Tiles tiles(context, conv);
  const Planes filters = transformed_filters(context, conv, tiles, w);
  const Planes inputs(context, tiles.batch(), conv.channels), outputs(context, tiles.batch(), conv.filters);
  for (Index first = 0; first < Tiles::count(conv); first += tiles.batch()) {
    const Index count = std::min(tiles.batch(), Tiles::count(conv) - first);
    for (Index i = 0; i < count; ++i) transform(tiles.of_input(x, first + i), inputs.row(i), conv.channels, from_x);
    for (int point = 0; point < points; ++point) {
      multiply<float>(context, {inputs.at(point, count), filters.at(point, conv.filters).transposed(),
                                outputs.at(point, count), Precision::f32, point == shared_point ? b : nullptr});
    }
    for (Index i = 0; i < count; ++i) transform(outputs.row(i), tiles.of_output(y, first + i), conv.filters, to_y);
  }
}

void winograd_backward(CpuContext& context, const Convolution& conv, const ConvolutionGradients<float>& g) {
  const Context::Scope scope(context);
  const Tiles tiles(context, conv);
  const Planes inputs(context, tiles.batch(), conv.channels), outputs(context, tiles.batch(), conv.filters);
  const Planes sums(context, conv.filters, conv.channels),
      filters = g.dx ? transformed_filters(context, conv, tiles, g.w) : sums;
  if (g.dx) std::fill_n(g.dx, conv.x_size(), 0.0F);
  for (Index first = 0; first < Tiles::count(conv); first += tiles.batch()) {
    const Index count = std::min(tiles.batch(), Tiles::count(conv) - first);
    for (Index i = 0; i < count; ++i)
      transform(tiles.of_output(g.dy, first + i), outputs.row(i), conv.filters, from_dy);
    for (Index i = 0; i < count && g.dw; ++i)
      transform(tiles.of_input(g.x, first + i), inputs.row(i), conv.channels, from_x);
    for (int point = 0; point < points; ++point) {
      const Matrix<float> dy = outputs.at(point, count), x = inputs.at(point, count);
      if (g.dw)
        multiply<float>(context,
                        {dy.transposed(), x, sums.at(point, conv.filters), Precision::f32, nullptr, first > 0});
      if (g.dx) multiply<float>(context, {dy, filters.at(point, conv.filters), x, Precision::f32});
    }
    for (Index i = 0; i < count && g.dx; ++i)
      transform<true>(inputs.row(i), tiles.of_input(g.dx, first + i), conv.channels, to_dx);
  }
  for (Index k = 0; k < conv.filters && g.dw; ++k)
    transform(sums.row(k), tiles.of_filter(g.dw, k), conv.channels, to_dw);
}

}  // namespace yoke::detail
