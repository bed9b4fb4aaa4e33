#include "yoke/data/formats/formats.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/data/formats/cifar.hpp"
#include "yoke/data/formats/idx_format.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

using namespace std::string_view_literals;

struct Foreign {
  std::size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view to_image = "convert it to PNG or JPEG";
constexpr std::string_view to_array = "save the data as npz or CSV";
constexpr std::string_view unpack_it = "unpack it first";
constexpr Foreign foreign_formats[] = {
    {4, "ftyp", "a HEIC or AVIF image, or a video", to_image},
    {257, "ustar", "a tar archive", unpack_it},
    {0, "BZh", "packed with bzip2", unpack_it},
    {0, "\x28\xb5\x2f\xfd", "packed with Zstandard", unpack_it},
    {0, "7z\xbc\xaf", "a 7-Zip archive", unpack_it},
    {0, "\xd0\xcf\x11\xe0", "an Excel workbook", "save it as CSV"},
    {0, "PAR1", "a Parquet file", to_array},
    {0, "\x89HDF", "an HDF5 file", to_array},
    {0, "\x80", "a Python pickle", "save the data as npz, or fetch the binary version of CIFAR"},
};

}  // namespace

bool is_picture(std::string_view head) {
  constexpr std::string_view magics[] = {"\xff\xd8\xff", "\x89PNG", "GIF87a", "GIF89a", "II*\0"sv, "MM\0*"sv};
  const auto has = [&](std::size_t at, std::string_view magic) {
    return head.size() > at && head.substr(at).starts_with(magic);
  };
  return std::ranges::any_of(magics, [&](std::string_view magic) { return has(0, magic); }) ||
         (has(0, "BM") && has(15, "\0\0\0"sv)) || (has(0, "RIFF") && has(8, "WEBP"));
}

std::filesystem::path unpacked_name(const std::filesystem::path& file) {
  return file.extension() == ".gz" || file.extension() == ".xz" ? file.stem() : file.filename();
}

Format format_of(const std::filesystem::path& file, bool takes_text) {
  Stream stream = Stream::open(file);
  // Longer than a CIFAR record, whose pixels may all be printable.
  const std::string_view head = stream.peek(1 << 13);
  if (is_picture(head)) return Format::image;
  if (head.starts_with(npy_magic)) return Format::npy;
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) {
    if (head.find("[Content_Types].xml") != head.npos) refuse(stream.name(), "is an Excel workbook; save it as CSV");
    return Format::npz;
  }
  if (is_idx(head)) return Format::idx;
  if (is_text(head)) {
    const std::string extension = folded(unpacked_name(file).extension().string());
    if (takes_text && extension != ".csv" && extension != ".tsv") return Format::text;
    const std::string_view start = trimmed(head).substr(0, 2);
    if (start == "{\"" || start == "{\n" || start == "[{" || start == "[[" || start == "[\n") {
      refuse(stream.name(), fmt::format("is JSON; {}", to_array));
    }
    return Format::table;
  }
  // It starts with its header's length, which could pass for another format's first bytes.
  if (head.size() > 4 && head.substr(4).starts_with("\0\0\0\0{\""sv))
    refuse(stream.name(), fmt::format("is a safetensors file, such as a checkpoint; {}", to_array));
  if (may_be_cifar(head)) return Format::cifar;
  for (const auto& [offset, magic, what, remedy] : foreign_formats) {
    if (head.size() > offset && head.substr(offset).starts_with(magic)) {
      refuse(stream.name(), fmt::format("is {}; {}", what, remedy));
    }
  }
  refuse(stream.name(), "not a format that Yoke reads: IDX, CIFAR binary, CSV, npy, npz or an image");
}

}  // namespace yoke::detail::io
