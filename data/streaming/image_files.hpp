#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "yoke/data/formats/file_list.hpp"
#include "yoke/data/preprocessing/image.hpp"
#include "yoke/data/streaming/sample_stream.hpp"

namespace yoke::detail::io {

/// Image files, and how each becomes a sample. Resident and streamed data both come from here, so they are equal.
class ImageFiles final : public SampleStream {
 public:
  struct Form {
    Shape planes;  ///< [1 or 3, height, width]
    Resize resize;
    DType dtype = DType::u8;
    bool channels_last = false;
  };

  ImageFiles(FileList paths, const Form& form) : paths_(std::move(paths)), form_(form) {}

  Index size() const override { return paths_.size(); }
  Array sample(Index n) const override;
  /// Decodes on all cores.
  Array all() const override;
  std::shared_ptr<const SampleStream> selected(std::span<const Index> positions) const override;

 private:
  FileList paths_;
  Form form_;
};

/// How many of the files have 16 bits.
Index count_deep(const FileList& files);

struct PictureSurvey {
  Shape shape;  ///< the commonest size, with three channels if any picture has colour
  Index sizes;  ///< how many different ones there are
  double mean;  ///< from 0 to 255
};
PictureSurvey survey_pictures(const FileList& files);

/// Decodes every file, and names all those that are broken in one InputError.
void require_decodable(std::span<const FileList> lists);

/// A checksum of every file's size and of a few hundred files' bytes.
std::uint64_t checksum_of(const FileList& files);

inline constexpr int all_cores = 0;

/// Calls `visit(n)` for each n below `count`, on an OpenMP team. Rethrows the error of the least n that has one.
void for_each_file(Index count, int threads, const std::function<void(Index)>& visit);

}  // namespace yoke::detail::io
