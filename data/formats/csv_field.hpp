#pragma once

#include <string>
#include <string_view>

namespace yoke::detail {

/// One field of a CSV file, in UTF-8. An apostrophe goes before what a spreadsheet would take for a formula.
std::string escape_csv(std::string_view text);

}  // namespace yoke::detail
