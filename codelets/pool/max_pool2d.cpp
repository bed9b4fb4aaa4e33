#include "yoke/codelets/pool/max_pool2d.hpp"

#include <algorithm>
#include <limits>

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// Some neighbouring channels of a pixel. Their taps' numbers are held as `T` too, so that one mask serves both.
template <class T, int Lanes>
struct Channels : Simd<T, Lanes * sizeof(T)> {
  using Vector = typename Simd<T, Lanes * sizeof(T)>::Vector;
  using Choices = Simd<std::int32_t, Lanes * sizeof(std::int32_t)>;

  static Vector load_taps(const std::int32_t* from) { return __builtin_convertvector(Choices::load(from), Vector); }
  static void store_taps(std::int32_t* to, const Vector& taps) {
    Choices::store(to, __builtin_convertvector(taps, typename Choices::Vector));
  }
};

/// Calls `body<Channels>(channel)` to cover the channels with the widest vectors that fit, since there may be few.
template <class T, int Lanes, class Body>
void for_each_vector(Index channel, Index channels, const Body& body) {
  for (; channel + Lanes <= channels; channel += Lanes) body.template operator()<Channels<T, Lanes>>(channel);
  if constexpr (Lanes > 1) for_each_vector<T, Lanes / 2>(channel, channels, body);
}

/// The taps of a window, along one axis, that lie inside the image.
struct Taps {
  int origin, first, last;

  Taps(const Slide& slide, Index output, Index inputs)
      : origin(slide.input(static_cast<int>(output), 0)),
        first(std::max(-origin, 0)),
        last(std::min(slide.size, static_cast<int>(inputs) - origin)) {}
};

/// Calls `visit(tap, offset)`, with the offset of the tap's pixel within its image.
template <class Visit>
void for_each_tap(const Window& window, const Taps& down, const Taps& across, const Index (&extents)[4],
                  const Visit& visit) {
  for (int r = down.first; r < down.last; ++r) {
    const Index start = (down.origin + r) * extents[2] + across.origin;
    for (int s = across.first; s < across.last; ++s) visit(r * window.x.size + s, (start + s) * extents[3]);
  }
}

}  // namespace

template <class T>
void MaxPool2dForward<T>::cpu(CpuContext& context, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice, Window window,
                              bool relu) {
  const Index rows = y.extent(1), columns = y.extent(2), channels = y.extent(3);
  const T least = relu ? 0 : -std::numeric_limits<T>::infinity();
  const Index grain = team_grain / (columns * channels * window.taps()) + 1;
  context.parallel_for(y.extent(0) * rows, grain, [&](Index first, Index last, int) {
    vectorized([=]<int Bytes> {
      for (Index line = first; line < last; ++line) {
        const Taps down(window.y, line % rows, x.extent(1));
        for_each_vector<T, Bytes / sizeof(T)>(0, channels, [&]<class C>(Index c) {
          using Vector = typename C::Vector;
          const T* image = &x(line / rows, 0, 0, c);
          for (Index j = 0, out = line * columns * channels + c; j < columns; ++j, out += channels) {
            const Taps across(window.x, j, x.extent(2));
            // A NaN wins, but is followed apart: GCC 12 takes a union of two AVX-512 comparisons lane by lane.
            Vector best = least - Vector{}, last_nan = Vector{} - 1;
            Vector chosen = Vector{} + static_cast<T>(relu ? no_choice : down.first * window.x.size + across.first);
            for_each_tap(window, down, across, x.extents, [&](int tap, Index offset) {
              const Vector candidate = C::load(image + offset), number = static_cast<T>(tap) - Vector{};
              chosen = candidate > best ? number : chosen;
              best = candidate > best ? candidate : best;
              last_nan = candidate == candidate ? last_nan : number;  // NOLINT(misc-redundant-expression)
            });
            C::store(y.data + out, last_nan < 0 ? best : Vector{} + std::numeric_limits<T>::quiet_NaN());
            C::store_taps(choice.data + out, last_nan < 0 ? chosen : last_nan);
          }
        });
      }
    });
  });
}

template <class T>
void MaxPool2dBackward<T>::cpu(CpuContext& context, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx,
                               Window window) {
  const Index rows = dy.extent(1), columns = dy.extent(2), channels = dy.extent(3), size = dx.size() / dx.extent(0);
  context.parallel_for(dy.extent(0), team_grain / size + 1, [&](Index first, Index last, int) {
    vectorized([=]<int Bytes> {
      for (Index line = first * rows; line < last * rows; ++line) {
        T* image = dx.data + line / rows * size;
        if (line % rows == 0) std::fill_n(image, size, T{});
        const Taps down(window.y, line % rows, dx.extent(1));
        for_each_vector<T, Bytes / sizeof(T)>(0, channels, [&]<class C>(Index c) {
          using Vector = typename C::Vector;
          for (Index j = 0, out = line * columns * channels + c; j < columns; ++j, out += channels) {
            const Vector gradient = C::load(dy.data + out), chosen = C::load_taps(choice.data + out);
            for_each_tap(window, down, Taps(window.x, j, dx.extent(2)), dx.extents, [&](int tap, Index offset) {
              T* sum = image + offset + c;
              C::store(sum, C::load(sum) + (chosen == static_cast<T>(tap) ? gradient : Vector{}));
            });
          }
        });
      }
    });
  });
}

template <>
void MaxPool2dForward<BFloat16>::cpu(CpuContext& context, In<BFloat16, 4> x, Out<BFloat16, 4> y,
                                     Out<std::int32_t, 4> choice, Window window, bool relu) {
  call_widened(context, MaxPool2dForward<float>::cpu, x, y, choice, window, relu);
}

template <>
void MaxPool2dBackward<BFloat16>::cpu(CpuContext& context, In<BFloat16, 4> dy, In<std::int32_t, 4> choice,
                                      Out<BFloat16, 4> dx, Window window) {
  call_widened(context, MaxPool2dBackward<float>::cpu, dy, choice, dx, window);
}

YOKE_INSTANTIATE(MaxPool2dForward);
YOKE_INSTANTIATE(MaxPool2dBackward);

}  // namespace yoke::detail
