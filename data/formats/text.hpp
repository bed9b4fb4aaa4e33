#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {

/// Whether the first bytes of a file are text, in UTF-16 or an encoding that extends ASCII.
bool is_text(std::string_view head);
/// Opens a text file, converting UTF-16 to UTF-8 and dropping a byte-order mark.
Stream open_text(const std::filesystem::path& file);

/// `text` as UTF-8, without the bytes that mean nothing in its `encoding`.
std::string decoded(std::string_view text, const char* encoding);
/// `text` itself if it is UTF-8, and otherwise converted from Windows-1252.
std::string as_utf8(std::string_view text);
/// In Unicode's composed form, so that an accented letter has one spelling.
std::string composed(std::string_view text);
/// Composed, and without differences of letter case.
std::string folded(std::string_view text);

/// The runs of ASCII letters in `name`, in lower case. A capital after a small letter starts a new one.
std::vector<std::string> words_in(std::string_view name);
/// Without the white space at both ends.
std::string_view trimmed(std::string_view text);
/// In single quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);
/// For example "'a', 'b' and 40 more".
std::string listed(std::span<const std::string> names);
/// For example "1 row" or "2 rows".
std::string count_of(Index count, std::string_view noun);

}  // namespace yoke::detail::io
