#include "yoke/codelets/pool/max_pool2d.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

/// A thread has `Lanes` neighbouring channels.
template <class T, int Lanes>
struct Choose {
  In<T, 4> x;
  Out<T, 4> y;
  Out<std::int32_t, 4> choice;
  Window window;
  bool relu;

  template <class Position>
  __device__ void operator()(Position pack) const {
    const Position position = pack * Lanes;
    const Pixel out = pixel_at(position, y.extents);
    Pack<T, Lanes> best{};
    Pack<std::int32_t, Lanes> chosen;
    for (int lane = 0; lane < Lanes; ++lane) chosen.at[lane] = no_choice;
    for (int r = 0; r < window.y.size; ++r) {
      for (int s = 0; s < window.x.size; ++s) {
        const int row = window.y.input(out.row, r), column = window.x.input(out.column, s);
        if (!is_within(row, x.extent(1)) || !is_within(column, x.extent(2))) continue;
        const Pack<T, Lanes> values = load_pack<Lanes>(&x(out.sample, row, column, out.channel));
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
          if (beats<Computed<T>>(values.at[lane], best.at[lane]) || (!relu && chosen.at[lane] == no_choice))
            best.at[lane] = values.at[lane], chosen.at[lane] = r * window.x.size + s;
        }
      }
    }
    store_pack(&y[position], best);
    store_pack(&choice[position], chosen);
  }
};

/// One thread per input, which needs no atomics where windows overlap.
template <class T, int Lanes>
struct Collect {
  In<T, 4> dy;
  In<std::int32_t, 4> choice;
  Out<T, 4> dx;
  Window window;

  __device__ static int first_output(const Slide& slide, int input) {
    return input + slide.padding < slide.size ? 0 : (input + slide.padding - slide.size) / slide.stride + 1;
  }

  template <class Position>
  __device__ void operator()(Position pack) const {
    const Position position = pack * Lanes;
    const Pixel in = pixel_at(position, dx.extents);
    Computed<T> sums[Lanes] = {};
    for (int i = first_output(window.y, in.row); i < dy.extent(1) && window.y.input(i, 0) <= in.row; ++i) {
      for (int j = first_output(window.x, in.column); j < dy.extent(2) && window.x.input(j, 0) <= in.column; ++j) {
        const int tap = (in.row - window.y.input(i, 0)) * window.x.size + in.column - window.x.input(j, 0);
        const auto chosen = load_pack<Lanes>(&choice(in.sample, i, j, in.channel));
        const auto gradients = load_pack<Lanes>(&dy(in.sample, i, j, in.channel));
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane)
          sums[lane] += chosen.at[lane] == tap ? Computed<T>(gradients.at[lane]) : 0;
      }
    }
    Pack<T, Lanes> result;
    for (int lane = 0; lane < Lanes; ++lane) store(result.at[lane], sums[lane]);
    store_pack(&dx[position], result);
  }
};

}  // namespace

template <class T>
void MaxPool2dForward<T>::cuda(CudaContext& context, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice,
                               Window window, bool relu) {
  const bool fits = x.size() < Index{1} << 31 && fits_packs<stored_lanes<T>>(x.extent(3), x.data, y.data, choice.data);
  with_lanes<T>(fits, [&]<int Lanes> {
    for_each_position(context, y.size() / Lanes, Choose<T, Lanes>{x, y, choice, window, relu});
  });
}

template <class T>
void MaxPool2dBackward<T>::cuda(CudaContext& context, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx,
                                Window window) {
  const bool fits =
      dx.size() < Index{1} << 31 && fits_packs<stored_lanes<T>>(dx.extent(3), dy.data, dx.data, choice.data);
  with_lanes<T>(fits, [&]<int Lanes> {
    for_each_position(context, dx.size() / Lanes, Collect<T, Lanes>{dy, choice, dx, window});
  });
}

YOKE_INSTANTIATE_WITH_BF16(MaxPool2dForward);
YOKE_INSTANTIATE_WITH_BF16(MaxPool2dBackward);

}  // namespace yoke::detail
