#include "yoke/data/preprocessing/statistics.hpp"

#include <cmath>
#include <limits>

namespace yoke::detail::io {

void for_each_block(const Dataset& data, const std::function<void(const Dataset&)>& visit) {
  if (!data.stream) return visit(data);
  constexpr Index block_bytes = 16 << 20;
  const Index samples = block_bytes / (data.features.shape().sample().size() * size_of(data.features.dtype())) + 1;
  for (Index first = 0; first < data.size(); first += samples)
    visit(data.slice(first, std::min(samples, data.size() - first)).resident());
}

std::vector<Statistics> statistics_of(const Dataset& data, Index features, Index run) {
  const Shape sample = data.features.shape().sample();
  const Index size = sample.size();
  if (features == 1) run = data.lengths ? size / sample[0] : size;
  // Sums of differences from each feature's first value lose nothing to a large offset, and are zero for a constant.
  std::vector<double> origin(features), sum(features), squares(features), least(features, INFINITY),
      most(features, -INFINITY);
  const auto add = [&](Index f, double value) {
    sum[f] += value - origin[f];
    squares[f] += (value - origin[f]) * (value - origin[f]);
    least[f] = std::min(least[f], value);
    most[f] = std::max(most[f], value);
  };
  const auto add_run = [&](Index f, const auto* values) {
    double total = 0, square = 0, low = least[f], high = most[f];
#pragma omp simd reduction(+ : total, square) reduction(min : low) reduction(max : high)
    for (Index i = 0; i < run; ++i) {
      const auto value = static_cast<double>(values[i]), difference = value - origin[f];
      total += difference, square += difference * difference;
      low = std::min(low, value), high = std::max(high, value);
    }
    sum[f] += total, squares[f] += square, least[f] = low, most[f] = high;
  };
  Index count = 0;
  for_each_block(data, [&](const Dataset& block) {
    visit_dtype(block.features.dtype(), [&]<class T>(T) {
      const T* values = block.features.as<T>().data();
      for (Index f = 0; count == 0 && f < features; ++f) origin[f] = static_cast<double>(values[f * run]);
      for (Index n = 0; n < block.size(); ++n, values += size) {
        const Index valid = block.lengths ? block.lengths.as<std::int32_t>()[n] * (size / sample[0]) : size;
        for (const T* at = values; at < values + valid; at += features * run) {
          if (run == 1) {
#pragma omp simd
            for (Index f = 0; f < features; ++f) add(f, static_cast<double>(at[f]));
            continue;
          }
          for (Index f = 0; f < features; ++f) add_run(f, at + f * run);
        }
        count += valid / features;
      }
    });
  });
  const double rounding = data.features.dtype() == DType::f32 ? std::numeric_limits<float>::epsilon()
                                                              : 4 * std::numeric_limits<double>::epsilon();
  std::vector<Statistics> result;
  for (Index f = 0; f < features; ++f) {
    const double offset = sum[f] / count, mean = origin[f] + offset;
    const double deviation = std::sqrt(std::max(squares[f] / count - offset * offset, 0.0));
    const bool varies = deviation > 0 && most[f] - least[f] > 2 * rounding * std::abs(mean);
    result.push_back({mean, varies ? deviation : 1, least[f], most[f]});
  }
  return result;
}

Statistics statistics_of(const Dataset& data) { return statistics_of(data, 1, 1)[0]; }

}  // namespace yoke::detail::io
