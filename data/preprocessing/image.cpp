#include "yoke/data/preprocessing/image.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail::io {
namespace {

/// Where the outputs lie along one axis of a picture, in its pixels.
struct Sampling {
  double start, step;
};

/// Pillow's filters: a triangle, and Keys' cubic with a = -1/2.
double response(Resize::Filter filter, double distance) {
  if (filter == Resize::Filter::bilinear) return std::max(0.0, 1 - distance);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

/// A filter along an axis of `size` pixels. It widens when shrinking, which is what antialiases.
class Filter {
 public:
  Filter(Resize::Filter shape, Index size, Sampling sampling, Index outputs) : first_(outputs), starts_(outputs + 1) {
    const double width = std::max(sampling.step, 1.0), radius = shape == Resize::Filter::bicubic ? 2 * width : width;
    weights_.reserve(outputs * static_cast<Index>(2 * radius + 1));
    for (Index i = 0; i < outputs; ++i) {
      const double centre = sampling.start + (i + 0.5) * sampling.step;
      first_[i] = static_cast<Index>(std::max(centre - radius + 0.5, 0.0));
      double total = 0;
      const Index end = std::min<Index>(std::lround(centre + radius), size);
      for (Index at = first_[i]; at < end; ++at)
        total += weights_.emplace_back(response(shape, std::abs(at + 0.5 - centre) / width));
      while (weights_.back() == 0) weights_.pop_back();
      starts_[i + 1] = std::ssize(weights_);
      for (float& weight : std::span(weights_).subspan(starts_[i])) weight /= total;
    }
  }

  /// The one that changes nothing.
  explicit Filter(Index size) : Filter(Resize::Filter::bilinear, size, {0, 1}, size) { is_identity_ = true; }

  bool is_identity() const { return is_identity_; }

  /// An output pixel is the sum of the input pixels from `first` on, times `weights`.
  Index first(Index output) const { return first_[output]; }
  std::span<const float> weights(Index output) const {
    return {weights_.data() + starts_[output], weights_.data() + starts_[output + 1]};
  }

 private:
  std::vector<Index> first_, starts_;
  std::vector<float> weights_;
  bool is_identity_ = false;
};

template <class T>
constexpr float white = std::numeric_limits<T>::max();

/// sums += weight * row, for pixels of `stored` channels. Those with alpha are laid over white.
template <class T>
void add_row(const T* row, Index values, Index stored, float weight, float* sums) {
  if (stored % 2 == 1) {
#pragma omp simd
    for (Index i = 0; i < values; ++i) sums[i] += weight * row[i];
    return;
  }
  for (Index pixel = 0; pixel < values; pixel += stored) {
    const float alpha = row[pixel + stored - 1] / white<T>;
    for (Index i = pixel; i < pixel + stored - 1; ++i) sums[i] += weight * (row[i] * alpha + white<T> * (1 - alpha));
  }
}

/// A row at a time, so that a large picture is never held as floats.
template <class From, class To>
void resample(const Array& picture, const Filter& down, const Filter& across, const Array& planes) {
  using Pixel = Simd<float, 16>;  // lanes beyond a pixel's channels hold its neighbours, and are not used
  const Index stored = picture.shape()[2], values = picture.shape()[1] * stored, green = stored >= 3 ? 1 : 0;
  const Index channels = planes.shape()[1], height = planes.shape()[2], width = planes.shape()[3];
  const From* const in = picture.as<From>().data();
  To* const out = planes.as<To>().data();
  std::vector<float> rows(values + Pixel::lanes + 3 * width);
  const bool is_done_once_blended = stored == 1 && across.is_identity();
  float *const blended = rows.data(), *const colours = is_done_once_blended ? blended : blended + values + Pixel::lanes;

  vectorized([=, &down, &across] {
    for (Index y = 0; y < height; ++y) {
      std::fill_n(blended, values, 0);
      for (Index row = down.first(y); const float weight : down.weights(y))
        add_row(in + row++ * values, values, stored, weight, blended);

      for (Index x = 0; x < width && !is_done_once_blended; ++x) {
        Pixel::Vector sum{};
        for (Index column = across.first(x); const float weight : across.weights(x))
          sum += weight * Pixel::load(blended + column++ * stored);
        for (Index c = 0; c < 3; ++c) colours[c * width + x] = sum[c];
      }

      const auto store = [=](Index channel, const auto& value_at) {
        To* const to = out + (channel * height + y) * width;
#pragma omp simd
        for (Index x = 0; x < width; ++x) {
          // NOLINTNEXTLINE(bugprone-incorrect-roundings): negative values are clipped, and lround does not vectorise
          const int rounded = static_cast<int>(value_at(x) * (white<To> / white<From>)+0.5F);
          to[x] = std::min(std::max(rounded, 0), int{std::numeric_limits<To>::max()});
        }
      };
      if (channels == 1 && green == 1) {  // BT.601
        store(0, [=](Index x) {
          return 0.299F * colours[x] + 0.587F * colours[width + x] + 0.114F * colours[2 * width + x];
        });
      } else {
        for (Index c = 0; c < channels; ++c) store(c, [=](Index x) { return colours[c * green * width + x]; });
      }
    }
  });
}

void resample_any(const Array& picture, const Filter& down, const Filter& across, const Array& planes) {
  const auto visit_depth = [](const Array& pixels, const auto& visit) {
    pixels.dtype() == DType::u8 ? visit(std::uint8_t{}) : visit(std::uint16_t{});
  };
  visit_depth(picture, [&]<class From>(From) {
    visit_depth(planes, [&]<class To>(To) { resample<From, To>(picture, down, across, planes); });
  });
}

/// `inputs` and `outputs` are a height and a width.
std::array<Sampling, 2> sampling_of(const Resize& resize, std::array<double, 2> inputs, std::array<double, 2> outputs) {
  std::array<double, 2> resized{}, steps{};
  for (int axis = 0; axis < 2; ++axis) {
    resized[axis] = std::floor(outputs[axis] / resize.crop_fraction.value_or(1));
    steps[axis] = inputs[axis] / resized[axis];
  }
  const int tighter = steps[0] <= steps[1] ? 0 : 1, other = 1 - tighter;
  if (resize.fit == Resize::Fit::crop) resized[other] = resized[tighter] * inputs[other] / inputs[tighter];

  std::array<Sampling, 2> sampling{};
  for (int axis = 0; axis < 2; ++axis) {
    if (resize.crop_fraction) {  // whole pixels, rounded as torchvision rounds them
      const double whole = std::floor(resized[axis]), step = inputs[axis] / whole;
      sampling[axis] = {std::nearbyint((whole - outputs[axis]) / 2) * step, step};
    } else {
      const double used = resize.fit == Resize::Fit::crop ? steps[tighter] * outputs[axis] : inputs[axis];
      sampling[axis] = {(inputs[axis] - used) / 2, used / outputs[axis]};
    }
  }
  return sampling;
}

}  // namespace

void fit_picture(const Array& picture, const Resize& resize, const Array& planes) {
  const Index in_height = picture.shape()[0], in_width = picture.shape()[1];
  const Index channels = planes.shape()[1], height = planes.shape()[2], width = planes.shape()[3];
  const auto [rows, columns] = sampling_of(resize, {1.0 * in_height, 1.0 * in_width}, {1.0 * height, 1.0 * width});
  const Filter down(resize.filter, in_height, rows, height), across(resize.filter, in_width, columns, width);
  if (!resize.crop_fraction) return resample_any(picture, down, across, planes);

  // Pillow rounds and clips between its two passes.
  const Array narrowed(planes.dtype(), {channels, in_height, width});
  resample_any(picture, Filter(in_height), across, narrowed.reshaped(narrowed.shape().batched(1)));
  for (Index c = 0; c < channels; ++c) {
    resample_any(narrowed.rows(c, 1).reshaped({in_height, width, 1}), down, Filter(width),
                 planes.reshaped({channels, 1, height, width}).rows(c, 1));
  }
}

}  // namespace yoke::detail::io
