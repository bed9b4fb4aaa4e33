#pragma once

#include <string>
#include <string_view>

namespace yoke::detail {

/// `text` as one line that a terminal shows and does not obey. Control characters become \t, \n, \r or the like of
/// \u001b, as in JSON, and bytes that are not UTF-8 the like of \xff. All else stays as it is.
std::string printable(std::string_view text);

/// Prints "warning: " and the message as one line on stderr.
void warn(std::string_view message);
/// The same, unless this process has given that warning before.
void warn_once(const std::string& message);

}  // namespace yoke::detail
