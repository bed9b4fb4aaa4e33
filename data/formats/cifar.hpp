#pragma once

#include <span>

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// Whether `head`, the start of a file that is not text, could be a CIFAR record.
bool may_be_cifar(std::string_view head);

/// The records of CIFAR-10 or CIFAR-100 batches, in order, with the class names that lie beside them.
Samples read_cifar(std::span<const std::filesystem::path> batches);

}  // namespace yoke::detail::io
