#include "yoke/data/streaming/image_files.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <filesystem>
#include <numeric>
#include <vector>

#include <omp.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/support/hash.hpp"

namespace yoke::detail::io {

Array ImageFiles::sample(Index n) const {
  const Array planes(form_.dtype, form_.planes.batched(1));
  fit_picture(read_picture(paths_[n], form_.planes[1], form_.planes[2]), form_.resize, planes);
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

DType depth_of(const FileList& files) {
  std::atomic<bool> is_deep = false;
  for_each_file(files.size(), all_cores, [&](Index n) {
    if (!is_deep && is_deep_picture(files[n])) is_deep = true;
  });
  return is_deep ? DType::u16 : DType::u8;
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
