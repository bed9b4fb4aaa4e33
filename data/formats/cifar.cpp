#include "yoke/data/formats/cifar.hpp"

#include <fstream>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/output_claim.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

constexpr Index image_bytes = 3 * 32 * 32;
constexpr int coarse_classes = 20;

struct Variant {
  std::string_view format;
  Index label_bytes;  ///< the last of them is the class
  int classes;
  std::string_view names_file;

  Index record_bytes() const { return label_bytes + image_bytes; }
};
constexpr Variant cifar10{"cifar10", 1, 10, "batches.meta.txt"};
constexpr Variant cifar100{"cifar100", 2, 100, "fine_label_names.txt"};

const Variant& variant_of(const fs::path& file, Index bytes) {
  const bool fits10 = bytes % cifar10.record_bytes() == 0;
  const bool fits100 = bytes % cifar100.record_bytes() == 0;
  if (!fits10 && !fits100) {
    refuse(file.string(),
           fmt::format("not a format that Yoke reads, or a truncated CIFAR batch: {} bytes are not a whole "
                       "number of 3073-byte or 3074-byte records",
                       bytes));
  }
  if (fits10 != fits100) return fits10 ? cifar10 : cifar100;
  Stream stream = Stream::open(file);
  const std::string_view head = stream.peek(100 * cifar10.record_bytes());
  for (std::size_t at = 0; at < head.size(); at += cifar10.record_bytes()) {
    if (static_cast<unsigned char>(head[at]) >= cifar10.classes) return cifar100;
  }
  return cifar10;
}

std::vector<std::string> class_names(const fs::path& file) {
  std::vector<std::string> names;
  require_not_an_output(file);
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (!trimmed(line).empty()) names.push_back(as_utf8(trimmed(line)));
  }
  return names;
}

}  // namespace

bool may_be_cifar(std::string_view head) { return static_cast<unsigned char>(head[0]) < coarse_classes; }

Samples read_cifar(std::span<const fs::path> batches) {
  const Variant* variant = nullptr;
  std::vector<Index> counts;
  Index total = 0;
  for (const fs::path& batch : batches) {
    const Index bytes = Stream::measure(batch);
    const Variant& found = variant_of(batch, bytes);
    if (variant && variant != &found) refuse(batch.string(), "CIFAR-10 and CIFAR-100 batches are mixed in its folder");
    variant = &found;
    total += counts.emplace_back(bytes / found.record_bytes());
  }
  if (!variant) return {};
  const std::string name = batches[0].string();
  require_memory(name, static_cast<double>(total) * image_bytes);

  const Array features(DType::u8, {total, 3, 32, 32});
  const Array classes(DType::f64, {total, 1});
  char* pixels = reinterpret_cast<char*>(features.bytes().data());
  double* label = classes.as<double>().data();
  for (std::size_t i = 0; i < batches.size(); ++i) {
    Stream stream = Stream::open(batches[i]);
    for (Index record = 0; record < counts[i]; ++record, ++label, pixels += image_bytes) {
      const std::string label_bytes = stream.take(variant->label_bytes, "a record");
      *label = static_cast<unsigned char>(label_bytes.back());
      if (*label >= variant->classes || !may_be_cifar(label_bytes)) {
        refuse(fmt::format("{}, record {}", stream.name(), record),
               fmt::format("its label is not one of {}'s {} classes", variant->format, variant->classes));
      }
      stream.take(image_bytes, "a record").copy(pixels, image_bytes);
    }
  }
  return {
      .name = name,
      .format = std::string(variant->format),
      .features = features,
      .full_scale = 255,
      .labels = {
          .source = name, .numbers = classes, .names = class_names(batches[0].parent_path() / variant->names_file)}};
}

}  // namespace yoke::detail::io
