#include "yoke/data/image.hpp"

#include <atomic>
#include <cmath>
#include <exception>
#include <limits>
#include <numeric>

#include "yoke/data/stream.hpp"

namespace yoke::detail::io {
namespace {

/// The weights with which consecutive input pixels make one output pixel.
struct Taps {
  Index first;
  std::vector<float> weights;
};

/// A triangle filter over the middle `used` of `size` pixels. It widens when shrinking, which is what antialiases.
std::vector<Taps> filter(Index size, double used, Index outputs) {
  const double step = used / outputs;
  const double radius = std::max(step, 1.0);
  std::vector<Taps> all(outputs);
  for (Index i = 0; i < outputs; ++i) {
    const double centre = (size - used) / 2 + (i + 0.5) * step;
    auto& [first, weights] = all[i];
    first = std::max<Index>(std::lround(centre - radius), 0);
    double total = 0;
    const Index end = std::min<Index>(std::lround(centre + radius), size);
    for (Index at = first; at < end; ++at) {
      total += weights.emplace_back(std::max(0.0, 1 - std::abs(at + 0.5 - centre) / radius));
    }
    while (weights.back() == 0) weights.pop_back();
    for (float& weight : weights) weight /= total;
  }
  return all;
}

/// One row of a picture as `channels` planes of values from 0 to 1, laid over white.
template <class T>
void convert_row(std::span<const T> row, Index stored, Index channels, std::span<float> planes) {
  constexpr float unit = 1.0F / std::numeric_limits<T>::max();
  const Index width = row.size() / stored;
  const Index green = stored >= 3 ? 1 : 0;
  for (Index x = 0; x < width; ++x) {
    const T* pixel = &row[x * stored];
    const float alpha = stored % 2 == 0 ? pixel[stored - 1] * unit : 1;
    const auto over_white = [&](float value) { return value * unit * alpha + (1 - alpha); };
    if (channels == 1) {
      planes[x] = over_white(0.299F * pixel[0] + 0.587F * pixel[green] + 0.114F * pixel[2 * green]);  // BT.601
    } else {
      for (Index c = 0; c < 3; ++c) planes[c * width + x] = over_white(pixel[c * green]);
    }
  }
}

template <class T>
void store_row(std::span<const float> row, Index y, const Array& planes) {
  const Index height = planes.shape()[2], width = planes.shape()[3];
  const std::span<T> out = planes.as<T>();
  for (Index c = 0; c < planes.shape()[1]; ++c) {
    for (Index x = 0; x < width; ++x) {
      out[(c * height + y) * width + x] =
          std::lrint(std::min(row[c * width + x], 1.0F) * std::numeric_limits<T>::max());
    }
  }
}

}  // namespace

void fit_picture(const Array& picture, Resize resize, const Array& planes) {
  const Index in_height = picture.shape()[0], in_width = picture.shape()[1], stored = picture.shape()[2];
  const Index channels = planes.shape()[1], height = planes.shape()[2], width = planes.shape()[3];
  const double step = std::min(static_cast<double>(in_height) / height, static_cast<double>(in_width) / width);
  const std::vector<Taps> down = filter(in_height, resize == Resize::crop ? step * height : in_height, height);
  const std::vector<Taps> across = filter(in_width, resize == Resize::crop ? step * width : in_width, width);

  // A row at a time, so that a large picture is never held as floats.
  std::vector<float> converted(channels * in_width), blended(converted.size()), result(channels * width);
  for (Index y = 0; y < height; ++y) {
    std::ranges::fill(blended, 0);
    for (Index at = down[y].first; const float weight : down[y].weights) {
      const Array row = picture.rows(at++, 1);
      if (row.dtype() == DType::u8) {
        convert_row<std::uint8_t>(row.as<std::uint8_t>(), stored, channels, converted);
      } else {
        convert_row<std::uint16_t>(row.as<std::uint16_t>(), stored, channels, converted);
      }
      for (std::size_t i = 0; i < blended.size(); ++i) blended[i] += weight * converted[i];
    }
    for (Index c = 0; c < channels; ++c) {
      for (Index x = 0; x < width; ++x) {
        const auto& [first, weights] = across[x];
        result[c * width + x] =
            std::inner_product(weights.begin(), weights.end(), &blended[c * in_width + first], 0.0F);
      }
    }
    (planes.dtype() == DType::u8 ? store_row<std::uint8_t> : store_row<std::uint16_t>)(result, y, planes);
  }
}

void for_each_picture(std::span<const std::filesystem::path> files,
                      const std::function<void(Index, const Array&)>& visit) {
  const Index count = files.size();
  std::atomic<Index> first_failed = count;
  std::exception_ptr error;
#pragma omp parallel for schedule(dynamic, 4) if (count > 64)
  for (Index n = 0; n < count; ++n) {
    if (n > first_failed) continue;
    try {
      visit(n, read_picture(files[n]));
    } catch (...) {
#pragma omp critical(yoke_picture_error)
      if (n < first_failed) {
        first_failed = n;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

Array read_images(std::span<const std::filesystem::path> files, const Shape& shape, Resize resize) {
  const DType dtype = std::ranges::any_of(files, is_deep_picture) ? DType::u16 : DType::u8;
  require_memory(files[0].parent_path().string(), static_cast<double>(files.size()) * shape.size() * size_of(dtype));
  Array images(dtype, shape.batched(files.size()));
  for_each_picture(files, [&](Index n, const Array& picture) { fit_picture(picture, resize, images.rows(n, 1)); });
  return images;
}

}  // namespace yoke::detail::io
