#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// Refuses `labels` that do not name their files, if those could be counted in two ways, as 2.png and 10.png can.
void require_evident_order(const std::string& labels, const FileList& files);

/// The labels of `samples` from a text file. If it has a column of their ids or file names, its rows are joined on
/// that; otherwise they are in the samples' order.
Labels read_label_file(const std::filesystem::path& file, const Request& request, Samples& samples, Notes& notes);

}  // namespace yoke::detail::io
