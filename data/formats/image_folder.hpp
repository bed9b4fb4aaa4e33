#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// A folder's entries in bytewise order, without the hidden ones.
struct Listing {
  explicit Listing(const std::filesystem::path& folder);

  std::vector<std::filesystem::path> files;
  std::vector<std::filesystem::path> folders;
};

/// Lists the images under `folder`, labelled by their class folders if all are in one. Nothing is decoded.
Samples list_images(const std::filesystem::path& folder, const Request& request, Notes& notes);

}  // namespace yoke::detail::io
