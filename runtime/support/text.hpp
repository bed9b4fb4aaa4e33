#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace yoke::detail {

/// The number that `text` spells, with nothing before or after it.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

/// For example "47.0 MB".
std::string format_bytes(std::size_t bytes);

/// The one of `choices` that `word` seems to be a slip or a short form of.
std::optional<std::string> close_match(std::string_view word, std::span<const std::string> choices);

/// "did you mean 'x'?" when one of `choices` is close to `word`, and otherwise the list of choices.
std::string suggestion(std::string_view word, std::span<const std::string> choices);

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// The whole number that an environment variable holds, if it holds one.
inline std::optional<int> number_in(const char* variable) {
  return parse_number<int>(environment(variable).value_or(""));
}

}  // namespace yoke::detail
