#pragma once

#include <string_view>

#include <nlohmann/json.hpp>

namespace yoke::detail {

/// Throws InputError, calling the text `what`, if it is malformed, repeats a key or nests deeper than `most_depth`.
nlohmann::json parse_strictly(std::string_view what, std::string_view text, int most_depth);

/// The same for a file that people type, which may hold comments and whose keys keep their order.
nlohmann::ordered_json parse_typed(std::string_view what, std::string_view text, int most_depth);

/// Compact JSON, in which bytes that are not UTF-8, as a file's name may hold, become U+FFFD.
inline std::string dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace yoke::detail
