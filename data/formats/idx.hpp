#pragma once

#include <filesystem>
#include <optional>

#include "yoke/data/dataset.hpp"
#include "yoke/data/source.hpp"

namespace yoke {

struct IdxPair {
  std::filesystem::path images;
  std::filesystem::path labels;
};

/// Fashion-MNIST's files in the folder YOKE_FASHION_MNIST, or else in that of Debian's dataset-fashion-mnist.
IdxPair fashion_mnist(Split split = Split::train);

/// Images as [N, 1, height, width] in their stored type, 8-bit ones scaled by their type's maximum, with their classes.
/// The files may be packed with gzip or xz. Only the first `limit` samples are kept, but both files are checked whole.
Dataset read_idx(const std::filesystem::path& images, const std::filesystem::path& labels,
                 std::optional<Index> limit = {});

}  // namespace yoke
