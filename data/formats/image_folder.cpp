#include "yoke/data/formats/image_folder.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "yoke/data/formats/formats.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/output_claim.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

/// A file named as an image counts as one, so that a broken one is refused later and not skipped.
bool is_image(const fs::path& file) {
  constexpr std::string_view extensions[] = {".jpg",  ".jpeg", ".png",  ".bmp",  ".gif", ".tif",
                                             ".tiff", ".webp", ".heic", ".avif", ".ppm", ".pgm"};
  if (std::ranges::count(extensions, folded(file.extension().string())) > 0) return true;
  std::string magic(20, 'x');
  std::error_code ignored;
  if (fs::is_regular_file(file, ignored)) std::ifstream(file, std::ios::binary).read(magic.data(), magic.size());
  return is_picture(magic);
}

struct Collector {
  FileList images;
  std::vector<std::string> skipped;
  std::vector<fs::path> ancestors;

  void add_files(const Listing& listing) {
    for (const fs::path& file : listing.files) {
      if (is_image(file)) {
        require_not_an_output(file);
        images.add(file.native());
      } else {
        skipped.push_back(file.filename().string());
      }
    }
  }

  void add_tree(const fs::path& folder) {
    const Listing listing(folder);
    std::error_code ignored;
    const fs::path real = fs::canonical(folder, ignored);
    if (std::ranges::count(ancestors, real) > 0) refuse(folder.string(), "is a link to a folder that contains it");
    ancestors.push_back(real);
    add_files(listing);
    for (const fs::path& inner : listing.folders) add_tree(inner);
    ancestors.pop_back();
  }
};

/// The folders called train, test and the like; none if a class folder stands beside them, as "train" is a class too.
std::vector<Part> split_folders(const Listing& listing) {
  std::vector<Part> parts;
  bool has_others = false;
  bool holds_classes = false;
  for (const fs::path& folder : listing.folders) {
    Part part(folder.filename().string());
    if (!part.split && part.role != Part::other) has_others = true;
    if (!part.split || part.role == Part::other) continue;
    holds_classes |= !Listing(folder).folders.empty();
    part.role = Part::features;
    parts.push_back(part);
  }
  return holds_classes || !has_others ? parts : std::vector<Part>{};
}

Samples list_classes(const fs::path& root, const Request& request, bool is_split, Notes& notes) {
  const Listing listing(root);
  Samples samples{.name = root.string(),
                  .format = "images",
                  .full_scale = 255,
                  .labels = {.source = root.string(), .are_folders = true}};
  Collector collector;
  collector.add_files(listing);
  const Index loose = collector.images.size();
  std::vector<std::string> empty_folders;
  std::vector<fs::path> class_folders;
  for (const fs::path& inner : listing.folders) {
    const Index before = collector.images.size();
    collector.add_tree(inner);
    const std::string name = composed(inner.filename().string());
    collector.images.size() == before ? empty_folders.push_back(name) : class_folders.push_back(inner);
    samples.labels.words.resize(collector.images.size() - loose, name);
  }
  // A lone folder that holds nothing but folders, as an unpacked archive does, only wraps the data.
  if (loose == 0 && class_folders.size() == 1 &&
      std::ranges::count(request.model.classes, samples.labels.words[0]) == 0 &&
      std::ranges::none_of(Listing(class_folders[0]).files, is_image)) {
    return is_split ? list_classes(class_folders[0], request, true, notes)
                    : list_images(class_folders[0], request, notes);
  }
  samples.images = std::move(collector.images);
  if (loose > 0 && samples.labels) {
    samples.labels = {.why_none = fmt::format("{} is outside the class folders", samples.images[0])};
  }
  if (samples.images.empty()) return samples;
  if (!collector.skipped.empty()) {
    notes.remarks.push_back(
        fmt::format("{}: skipped files that are not images: {}", samples.name, listed(collector.skipped)));
  }
  if (!empty_folders.empty()) {
    notes.warnings.push_back(
        fmt::format("{}: folders without images are not classes: {}", samples.name, listed(empty_folders)));
  }
  return samples;
}

}  // namespace

Listing::Listing(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini") continue;
    std::error_code ignored;
    (entry->is_directory(ignored) ? folders : files).push_back(entry->path());
  }
  if (error) refuse(folder.string(), "cannot list the folder: " + error.message());
  for (auto* paths : {&files, &folders}) std::ranges::sort(*paths, {}, &fs::path::native);
}

Samples list_images(const fs::path& folder, const Request& request, Notes& notes) {
  const Selection selection =
      select_parts(folder.string(), split_folders(Listing(folder)), request.source.split, request.purpose);
  if (!selection.split) return list_classes(folder, request, false, notes);
  Samples samples = list_classes(folder / *selection.one(Part::features, folder.string()), request, true, notes);
  samples.take_splits(selection);
  return samples;
}

}  // namespace yoke::detail::io
