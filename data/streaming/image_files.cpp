#include "yoke/data/streaming/image_files.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <filesystem>
#include <map>
#include <numeric>
#include <vector>

#include <fmt/core.h>
#include <omp.h>

#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/preprocessing/statistics.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/support/hash.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {

Array ImageFiles::sample(Index n) const {
  const Array planes(form_.dtype, form_.planes.batched(1));
  const Array picture =
      form_.resize.crop_fraction ? read_picture(paths_[n]) : read_picture(paths_[n], form_.planes[1], form_.planes[2]);
  fit_picture(picture, form_.resize, planes);
  return form_.channels_last ? transposed(planes, std::array{0, 2, 3, 1}) : planes;
}

Array ImageFiles::all() const {
  const Shape& planes = form_.planes;
  const Index bytes = planes.size() * size_of(form_.dtype);
  require_memory(std::filesystem::path(paths_[0]).parent_path().string(), static_cast<double>(size()) * bytes);
  Array images(form_.dtype, (form_.channels_last ? Shape{planes[1], planes[2], planes[0]} : planes).batched(size()));
  for_each_file(size(), all_cores, [&](Index n) {
    const Array image = sample(n);
    std::ranges::copy(image.bytes(), &images.bytes()[n * bytes]);
  });
  return images;
}

std::shared_ptr<const SampleStream> ImageFiles::selected(std::span<const Index> positions) const {
  return std::make_shared<ImageFiles>(paths_.selected(positions), form_);
}

Index count_deep(const FileList& files) {
  std::atomic<Index> count = 0;
  for_each_file(files.size(), all_cores, [&](Index n) { count += is_deep_picture(files[n]); });
  return count;
}

PictureSurvey survey_pictures(const FileList& files) {
  std::vector<Shape> shapes(files.size());
  std::vector<double> means(files.size());
  for_each_file(files.size(), all_cores, [&](Index n) {
    const Array picture = read_picture(files[n]);
    shapes[n] = {picture.shape()[2] >= 3 ? 3 : 1, picture.shape()[0], picture.shape()[1]};
    const Array planes(picture.dtype(), shapes[n].batched(1));
    fit_picture(picture, {}, planes);
    means[n] = statistics_of({planes}).mean / (planes.dtype() == DType::u16 ? deep_per_byte : 1);
  });
  std::map<std::pair<Index, Index>, Index> counts;
  Index channels = 1;
  for (const Shape& shape : shapes) {
    ++counts[{shape[1], shape[2]}];
    channels = std::max(channels, shape[0]);
  }
  const auto [height, width] =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  return {
      {channels, height, width}, std::ssize(counts), std::accumulate(means.begin(), means.end(), 0.0) / means.size()};
}

void require_decodable(std::span<const FileList> lists) {
  std::vector<std::string> faults;
  for (const FileList& files : lists) {
    for_each_file(files.size(), all_cores, [&](Index n) {
      try {
        read_picture(files[n], 1, 1);
      } catch (const BrokenImage& error) {
#pragma omp critical(yoke_broken_images)
        faults.emplace_back(error.what());
      }
    });
  }
  std::ranges::sort(faults);
  faults.erase(std::unique(faults.begin(), faults.end()), faults.end());
  if (faults.size() == 1) throw InputError(faults[0]);
  if (!faults.empty()) {
    throw InputError(
        fmt::format("{} images cannot be read; repair or remove them: {}", faults.size(), join(faults, " | ")));
  }
}

std::uint64_t checksum_of(const FileList& files) {
  constexpr Index most_read = 256;
  const Index stride = (files.size() - 1) / most_read + 1;
  std::vector<std::uint64_t> sums(files.size());
  for_each_file(files.size(), all_cores, [&](Index n) {
    std::error_code ignored;  // decoding will say what is wrong
    sums[n] = n % stride == 0 ? hash_of(n, std::string_view(picture_bytes(files[n])))
                              : hash_of(n, std::filesystem::file_size(files[n], ignored));
  });
  return std::reduce(sums.begin(), sums.end());
}

void for_each_file(Index count, int threads, const std::function<void(Index)>& visit) {
  constexpr Index worth_a_team = 16;
  if (threads == all_cores) threads = count < worth_a_team ? 1 : omp_get_max_threads();
  std::atomic<Index> first_failed = count;
  std::exception_ptr error;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (Index n = 0; n < count; ++n) {
    if (n > first_failed) continue;
    try {
      visit(n);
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

}  // namespace yoke::detail::io
