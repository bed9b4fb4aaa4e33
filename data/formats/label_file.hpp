#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// The labels of `samples` from a text file. If it has a column of their ids or file names, its rows are joined on
/// that; otherwise they are in the samples' order.
Labels read_label_file(const std::filesystem::path& file, const Request& request, Samples& samples, Notes& notes);

}  // namespace yoke::detail::io
