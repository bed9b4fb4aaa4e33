#pragma once

#include <span>
#include <string>
#include <string_view>

#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {

/// Whether the first bytes of a file are text, in UTF-16 or an encoding that extends ASCII.
bool is_text(std::string_view head);
/// Opens a text file, converting UTF-16 to UTF-8 and dropping a byte-order mark.
Stream open_text(const std::filesystem::path& file);

/// `text` itself if it is UTF-8, and otherwise converted from Windows-1252.
std::string as_utf8(std::string_view text);
void append_utf8(std::string& text, char32_t code_point);

std::string lower_case(std::string_view text);
/// Without the white space at both ends.
std::string_view trimmed(std::string_view text);
/// In single quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);
/// For example "'a', 'b' and 40 more".
std::string listed(std::span<const std::string> names);

/// The first two of these distinct `names` that differ only in letter case or a closing full stop; or none.
std::vector<std::string> look_alikes(std::span<const std::string> names);

}  // namespace yoke::detail::io
