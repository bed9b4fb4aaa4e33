#pragma once

#include <string_view>

#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

class Stream;
struct ArrayHeader;

bool is_idx(std::string_view head);
/// Consumes the header. A stack of matrices is given a channel axis.
ArrayHeader read_idx_header(Stream& stream);
/// The first column of QMNIST's N x 8 labels, which is the class; other labels unchanged.
Array without_qmnist_extras(const Array& labels);
/// Refuses samples and labels that are swapped, differ in number or are empty.
void require_paired(std::string_view samples_name, const Shape& samples, std::string_view labels_name,
                    const Shape& labels);

}  // namespace yoke::detail::io
