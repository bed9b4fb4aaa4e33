#include "yoke/training/decode.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "yoke/codelets/elementwise/copy.hpp"
#include "yoke/codelets/support/vectorized.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {
namespace {

/// As `move.value` for each pixel, but each column's place is worked out once and each line is stretched once.
template <class T>
void zoom_image(const ImageMove& move, Index channels, const T* from, T* to) {
  using Sum = std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) == 1, int, Index>, double>;
  const int height = move.height, width = move.width;
  const int first = std::max(-move.right, 0), count = std::max(width - std::abs(move.right), 0);
  std::vector<int> nears(count), fars(count), shares(count);
  for (int i = 0; i < count; ++i) {
    const Span::Blend x = move.columns.at(first + (move.mirrored ? count - 1 - i : i) + move.right, width);
    nears[i] = x.near, fars[i] = x.far, shares[i] = x.share;
  }
  const int start = move.mirrored ? width - first - count : first;

  std::vector<Sum> lines(Index{move.rows.count} * count), wide(width);
  std::fill_n(to, channels * height * width, T{0});
  for (Index channel = 0; channel < channels && count > 0; ++channel) {
    Sum* stretched = lines.data();
    for (Index row = move.rows.first; row < move.rows.first + move.rows.count; ++row) {
      const T* line = from + (channel * height + row) * width;
      std::copy_n(line, width, wide.data());  // a gather cannot load bytes
#pragma omp simd
      for (int i = 0; i < count; ++i) stretched[i] = wide[nears[i]] * (256 - shares[i]) + wide[fars[i]] * shares[i];
      stretched += count;
    }
    for (int row = std::max(-move.down, 0); row < std::min(height, height - move.down); ++row) {
      const Span::Blend y = move.rows.at(row + move.down, height);
      const Sum *near = &lines[Index{y.near - move.rows.first} * count],
                *far = &lines[Index{y.far - move.rows.first} * count];
      T* out = to + (channel * height + row) * width + start;
#pragma omp simd
      for (int i = 0; i < count; ++i) {
        const Sum sum = near[i] * (256 - y.share) + far[i] * y.share;
        out[i] = static_cast<T>((std::is_integral_v<T> ? sum + 32768 : sum) / 65536);
      }
    }
  }
}

/// Moves an image [channels, height, width] as GatherAugmented does, but keeps its type and order.
template <class T>
void move_image(const ImageMove& move, const Shape& shape, const T* from, T* to) {
  const Index height = shape[1], width = shape[2];
  if (move.zooms()) return vectorized([=] { zoom_image(move, shape[0], from, to); });
  const Index first = std::max(-move.right, 0), last = width - std::max(move.right, 0);
  std::fill_n(to, shape.size(), T{0});
  for (Index row = 0; row < shape[0] * height && first < last; ++row, to += width) {
    if (const Index from_row = row % height + move.down; from_row < 0 || from_row >= height) continue;
    std::copy_n(from + ((row + move.down) * width + first + move.right), last - first, to + first);
    if (move.mirrored) std::reverse(to, to + width);
  }
}

void decode_rows(const SourceRows& rows, int threads, Out<std::uint8_t, 2> y) {
  const BatchOrder& order = rows.source->order;
  io::for_each_file(y.extent(0), threads, [&](Index n) {
    const Index step = (rows.first_row + n) / order.batch, in_batch = (rows.first_row + n) % order.batch;
    const bool is_short = step % divide_up(order.samples, order.batch) == order.samples / order.batch;
    const auto [first, end] = is_short ? rows.own.of_short_batch : rows.own.of_full_batch;
    if (in_batch >= first && in_batch < end && step >= rows.first_step && step < rows.last_step)
      rows.source->decode(step, in_batch, &y(n, 0));
  });
}

}  // namespace

void SampleSource::decode(Index step, Index in_batch, std::uint8_t* to) const {
  const Index n = order.sample(step, in_batch);
  const Array values = data.stream ? data.stream->sample(n) : data.features.rows(n, 1);
  visit_dtype(values.dtype(), [&]<class T>(T) {
    if (jitter.reach == 0 && jitter.flip == 0 && jitter.zooms == 0) {
      std::ranges::copy(values.as<T>(), reinterpret_cast<T*>(to));
    } else {
      move_image(ImageMove::draw(jitter, order, step, in_batch, sample[1], sample[2]), sample, values.as<T>().data(),
                 reinterpret_cast<T*>(to));
    }
  });
}

double SampleSource::time_sample() const {
  std::vector<std::uint8_t> bytes(sample_bytes());
  std::array<double, 5> times{};
  for (Index step = 0; double& time : times) {
    const Stopwatch watch;
    decode(step++, 0, bytes.data());
    time = watch.microseconds();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void DecodeSamples::cpu(CpuContext& context, Out<std::uint8_t, 2> y, Untimed<SourceRows> rows) {
  decode_rows(rows.value, context.threads(), y);
}

void DecodeSamples::cuda(CudaContext& context, Out<std::uint8_t, 2> y, Untimed<SourceRows> rows) {
  std::vector<std::uint8_t> bytes(y.size());
  decode_rows(rows.value, 1, {bytes.data(), {y.extent(0), y.extent(1)}});
  if constexpr (with_cuda) CopyBytes::cuda(context, {bytes.data(), {y.size()}}, {y.data, {y.size()}});
}

}  // namespace yoke::detail
