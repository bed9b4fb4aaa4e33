// With few channels, vectors run along pixels instead. A band of the padded image is first split into planes, one per
// channel and per position within the pool. Each tap of each position is then a constant offset into the planes, and
// the band is one long row whose few extra columns are computed and dropped.

#include "yoke/codelets/conv/conv2d_narrow.hpp"

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// The outputs that a kernel computes together: the four positions of a pool, or else four neighbouring vectors.
constexpr int quad = 4;

/// Some output rows of one sample.
struct Band {
  Index sample;
  int first_row, rows;
};

template <class T>
struct Planes {
  NarrowConvolution shape;
  int halo_rows, pitch, band_rows, bands_per_sample;
  Index band_length, plane_length;

  explicit Planes(const NarrowConvolution& narrow) : shape(narrow) {
    constexpr Index band_outputs = 512, widest_step = quad * 64 / sizeof(T);
    const auto halo = [&](const Slide& slide) { return static_cast<int>(slide.reach() + shape.pool - 2) / shape.pool; };
    halo_rows = halo(shape.conv.window.y);
    pitch = shape.columns() + halo(shape.conv.window.x);
    band_rows = static_cast<int>(std::min<Index>(std::max<Index>(band_outputs / pitch, 4), shape.rows()));
    bands_per_sample = static_cast<int>(divide_up(shape.rows(), band_rows));
    band_length = round_up(Index{band_rows} * pitch, widest_step);
    plane_length = round_up(band_length + Index{halo_rows + 1} * pitch, 64 / sizeof(T));
  }

  Index length() const { return plane_length * shape.conv.channels * shape.pool * shape.pool; }
  Index bands() const { return Index{shape.conv.samples} * bands_per_sample; }
  /// The least number of bands that is worth a thread.
  Index grain() const { return 32 * team_grain / (band_length * shape.conv.patch() * shape.conv.filters) + 1; }
  Band band(Index number) const {
    const int first_row = static_cast<int>(number % bands_per_sample) * band_rows;
    return {number / bands_per_sample, first_row, std::min(band_rows, shape.rows() - first_row)};
  }

  /// Where the padded image's element is, counting rows from the band's first.
  Index offset(int channel, int row, int column) const {
    const int pool = shape.pool;
    return ((channel * pool + row % pool) * pool + column % pool) * plane_length + row / pool * pitch + column / pool;
  }

  /// For each weight of a filter, the offset of each member of the quad.
  const Index* offsets(CpuContext& context) const {
    Index* table = context.workspace<Index>(Index{shape.conv.patch()} * quad);
    const auto& [down, across] = shape.conv.window;
    const int lanes = vector_bytes / sizeof(T);
    Index* next = table;
    for (int r = 0; r < down.size * down.dilation; r += down.dilation) {
      for (int s = 0; s < across.size * across.dilation; s += across.dilation) {
        for (int c = 0; c < shape.conv.channels; ++c) {
          for (int q = 0; q < quad; ++q)
            *next++ = shape.pool == 2 ? offset(c, r + q / 2, s + q % 2) : offset(c, r, s) + q * lanes;
        }
      }
    }
    return table;
  }

  /// The padding columns are never written, so `planes` must start as zeros.
  template <int Pool, int Channels>
  void fill_for(const Band& band, const T* x, T* __restrict planes) const {
    const Convolution& conv = shape.conv;
    const int padding = conv.window.x.padding;
    for (int phase = 0; phase < Pool; ++phase) {
      const auto first = static_cast<int>(divide_up(std::max(padding - phase, 0), Pool));
      const int count = std::min<int>(pitch, divide_up(conv.columns + padding - phase, Pool)) - first;
      for (int row = 0; row < (band.rows + halo_rows) * Pool; ++row) {
        const int source_row = band.first_row * Pool + row - conv.window.y.padding;
        T* to = planes + (row % Pool * Pool + phase) * plane_length + row / Pool * pitch + first;
        const Index channel_stride = Pool * Pool * plane_length;
        if (!is_within(source_row, conv.rows)) {
          for (int c = 0; c < Channels; ++c) std::fill_n(to + c * channel_stride, count, T{});
          continue;
        }
        const T* from = x + band.sample * conv.in_image() +
                        (Index{source_row} * conv.columns + first * Pool + phase - padding) * Channels;
#pragma omp simd
        for (int j = 0; j < count; ++j) {
          for (int c = 0; c < Channels; ++c) to[c * channel_stride + j] = from[j * Pool * Channels + c];
        }
      }
    }
  }

  void fill(const Band& band, const T* x, T* planes) const {
    const auto with_channels = [&]<int Channels> {
      vectorized(
          [&] { shape.pool == 2 ? fill_for<2, Channels>(band, x, planes) : fill_for<1, Channels>(band, x, planes); });
    };
    if (shape.conv.channels == 1) with_channels.template operator()<1>();
    if (shape.conv.channels == 2) with_channels.template operator()<2>();
    if (shape.conv.channels == 3) with_channels.template operator()<3>();
    if (shape.conv.channels == 4) with_channels.template operator()<4>();
  }

  /// Calls `copy(in_band, in_tensor)` with both positions of each of a filter's outputs.
  template <class Copy>
  void for_each_output(const Band& band, int filter, const Copy& copy) const {
    const int columns = shape.columns(), stride = shape.pixel_stride();
    Index start = shape.position(band.sample, band.first_row * columns, filter);
    for (Index row = 0; row < Index{band.rows} * pitch; row += pitch, start += Index{columns} * stride) {
      if (stride == 1) {
#pragma omp simd
        for (int j = 0; j < columns; ++j) copy(row + j, start + j);
      } else {
        for (int j = 0; j < columns; ++j) copy(row + j, start + j * stride);
      }
    }
  }
};

constexpr int most_filters_at_once = 4;

/// Computes some filters over a band into `values`, and with a pool their choices into `choices`.
template <class S, int Filters, class T>
void convolve(const Planes<T>& layout, Index length, const T* planes, const Index* offsets, const T* const* weights,
              const T* bias, T* values, T* choices) {
  using Vector = typename S::Vector;
  const bool pooled = layout.shape.pool == 2;
  const int patch = layout.shape.conv.patch();
  for (Index at = 0; at < length; at += pooled ? S::lanes : quad * S::lanes) {
    Vector sums[Filters][quad];
    for (int f = 0; f < Filters; ++f) {
      for (int q = 0; q < quad; ++q) sums[f][q] = Vector{} + bias[f];
    }
    for (int tap = 0; tap < patch; ++tap) {
      for (int q = 0; q < quad; ++q) {
        const Vector input = S::load(planes + at + offsets[tap * quad + q]);
        for (int f = 0; f < Filters; ++f) sums[f][q] += weights[f][tap] * input;
      }
    }
#pragma GCC unroll 4
    for (int f = 0; f < Filters; ++f) {
      const Index out = f * layout.band_length + at;
      if (!pooled) {
        for (int q = 0; q < quad; ++q) S::store(values + out + q * S::lanes, sums[f][q]);
        continue;
      }
      Vector best{}, choice = Vector{} + NarrowConvolution::no_choice;
      for (int q = 0; q < quad; ++q) {
        choice = sums[f][q] > best ? Vector{} + static_cast<T>(q) : choice;
        best = sums[f][q] > best ? sums[f][q] : best;
      }
      Vector any{};  // of squares, since infinities of both signs would add up to NaN
      for (int q = 0; q < quad; ++q) any += sums[f][q] * sums[f][q];
      S::store(values + out, any == any ? best : any);  // NOLINT(misc-redundant-expression): a NaN must come through
      S::store(choices + out, choice);
    }
  }
}

/// Adds, to one vector per filter and weight, the products of a band's gradients with its inputs.
/// `gradients` holds the quad's four vectors side by side.
template <class S, int Filters, class T>
void correlate(const Planes<T>& layout, Index length, const T* planes, const Index* offsets, const T* gradients,
               T* sums) {
  constexpr int taps = 5;
  const int patch = layout.shape.conv.patch(), step = layout.shape.pool == 2 ? S::lanes : quad * S::lanes;
  for (int first = 0; first < patch; first += taps) {
    typename S::Vector partial[Filters][taps] = {};
    for (int q = 0; q < quad; ++q) {
      const T* inputs[taps];
      for (int t = 0; t < taps; ++t) inputs[t] = planes + offsets[std::min(first + t, patch - 1) * quad + q];
      const T* gradient = gradients + q * S::lanes;
      for (Index at = 0; at < length; at += step, gradient += quad * S::lanes) {
        for (int t = 0; t < taps; ++t) {
          const auto input = S::load(inputs[t] + at);
          for (int f = 0; f < Filters; ++f) partial[f][t] += S::load(gradient + f * quad * layout.band_length) * input;
        }
      }
    }
#pragma GCC unroll 4
    for (int f = 0; f < Filters; ++f) {
#pragma GCC unroll 5
      for (int t = 0; t < taps; ++t) {
        T* sum = sums + (f * (patch + 1) + first + t) * S::lanes;
        if (first + t < patch) S::store(sum, S::load(sum) + partial[f][t]);
      }
    }
  }
}

/// Gives each position of the pool the gradients of the outputs that chose it, and adds them all to `bias_sum`.
template <class S, class T>
void spread(bool pooled, Index length, const T* values, const T* choices, T* gradients, T* bias_sum) {
  typename S::Vector sum{};
  for (Index at = 0; at < length; at += pooled ? S::lanes : quad * S::lanes) {
    for (int q = 0; q < quad; ++q, gradients += S::lanes) {
      const auto gradient = !pooled                                      ? S::load(values + at + q * S::lanes)
                            : S::load(choices + at) == static_cast<T>(q) ? S::load(values + at)
                                                                         : typename S::Vector{};
      S::store(gradients, gradient);
      sum += gradient;
    }
  }
  S::store(bias_sum, S::load(bias_sum) + sum);
}

}  // namespace

template <class T>
void narrow_forward(CpuContext& context, const NarrowConvolution& shape, const T* x, const T* w, const T* b, T* y,
                    std::uint8_t* choice) {
  const Planes<T> layout(shape);
  const Index* offsets = layout.offsets(context);
  const Index outputs = most_filters_at_once * layout.band_length, per_thread = layout.length() + 2 * outputs;
  T* workspace = context.workspace<T>(per_thread * context.threads());
  const int filters = shape.conv.filters;

  context.parallel_for(layout.bands(), layout.grain(), [&](Index first, Index last, int thread) {
    T *planes = workspace + thread * per_thread, *values = planes + layout.length(), *choices = values + outputs;
    std::fill_n(planes, layout.length(), T{});
    for (Index number = first; number < last; ++number) {
      const Band band = layout.band(number);
      layout.fill(band, x, planes);
      vectorized([=]<int Bytes> {
        using S = Simd<T, Bytes>;
        constexpr int at_once = S::registers / 8;
        for (int k = 0; k < filters; k += at_once) {
          const T* weights[at_once];
          T bias[at_once];
          for (int f = 0; f < at_once; ++f) {
            weights[f] = w + std::min(k + f, filters - 1) * layout.shape.conv.patch();
            bias[f] = b ? b[std::min(k + f, filters - 1)] : 0;
          }
          convolve<S, at_once>(layout, Index{band.rows} * layout.pitch, planes, offsets, weights, bias, values,
                               choices);
          for (int f = 0; f < std::min(at_once, filters - k); ++f) {
            const T *value = values + f * layout.band_length, *chosen = choices + f * layout.band_length;
            layout.for_each_output(band, k + f, [=](Index from, Index to) { y[to] = value[from]; });
            if (layout.shape.pool == 1) continue;
            layout.for_each_output(band, k + f,
                                   [=](Index from, Index to) { choice[to] = static_cast<int>(chosen[from]); });
          }
        }
      });
    }
  });
}

template <class T>
void narrow_backward(CpuContext& context, const NarrowConvolution& shape, const T* x, const T* dy,
                     const std::uint8_t* choice, T* dw, T* db) {
  const Planes<T> layout(shape);
  const Index* offsets = layout.offsets(context);
  const int filters = shape.conv.filters, patch = shape.conv.patch(), lanes = vector_bytes / sizeof(T);
  const Index sums_length = round_up(filters, most_filters_at_once) * (patch + 1) * (64 / sizeof(T));
  const Index per_thread = sums_length + layout.length() + (2 + most_filters_at_once * quad) * layout.band_length;
  T* workspace = context.workspace<T>(per_thread * context.threads());
  for (int thread = 0; thread < context.threads(); ++thread)
    std::fill_n(workspace + thread * per_thread, sums_length, T{});

  context.parallel_for(layout.bands(), layout.grain(), [&](Index first, Index last, int thread) {
    T *sums = workspace + thread * per_thread, *planes = sums + sums_length, *values = planes + layout.length();
    T *choices = values + layout.band_length, *gradients = choices + layout.band_length;
    std::fill_n(planes, per_thread - sums_length, T{});
    for (Index number = first; number < last; ++number) {
      const Band band = layout.band(number);
      const Index length = Index{band.rows} * layout.pitch;
      layout.fill(band, x, planes);
      std::fill(values + length, values + layout.band_length, T{});  // a taller band may have left its rows here
      vectorized([=]<int Bytes> {
        using S = Simd<T, Bytes>;
        constexpr int at_once = S::registers / 8;
        const bool pooled = layout.shape.pool == 2;
        for (int k = 0; k < filters; k += at_once) {
          for (int f = 0; f < std::min(at_once, filters - k); ++f) {
            layout.for_each_output(band, k + f, [=](Index to, Index from) { values[to] = dy[from]; });
            if (pooled) layout.for_each_output(band, k + f, [=](Index to, Index from) { choices[to] = choice[from]; });
            spread<S>(pooled, length, values, choices, gradients + f * quad * layout.band_length,
                      sums + ((k + f) * (patch + 1) + patch) * S::lanes);
          }
          correlate<S, at_once>(layout, length, planes, offsets, gradients, sums + k * (patch + 1) * S::lanes);
        }
      });
    }
  });

  vectorized([=, threads = context.threads()]<int Bytes> {
    using S = Simd<T, Bytes>;
    for (int k = 0; k < filters; ++k) {
      for (int tap = 0; tap < (db ? patch + 1 : patch); ++tap) {
        typename S::Vector sum{};
        for (int thread = 0; thread < threads; ++thread)
          sum += S::load(workspace + thread * per_thread + (k * (patch + 1) + tap) * lanes);
        (tap < patch ? dw[k * patch + tap] : db[k]) = S::sum(sum);
      }
    }
  });
}

YOKE_INSTANTIATE_NARROW(CpuContext, float);
YOKE_INSTANTIATE_NARROW(CpuContext, double);

}  // namespace yoke::detail
