#include "yoke/runtime/support/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <fmt/core.h>

namespace yoke::detail {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = diagonal + (std::tolower(letter) != std::tolower(b[j]));
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
  }
  return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) (text += &part == parts.data() ? "" : separator) += part;
  return text;
}

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1000;
  const char* prefix = "kMGTPE";
  while (amount >= 1000) amount /= 1000, ++prefix;
  return fmt::format("{:.1f} {}B", amount, *prefix);
}

std::optional<std::string> close_match(std::string_view word, std::span<const std::string> choices) {
  if (choices.empty()) return std::nullopt;
  const auto distance = [&](const std::string& choice) {
    const bool abbreviates =
        word.size() >= 3 && choice.size() >= 3 && (choice.starts_with(word) || word.starts_with(choice));
    return std::min(edit_distance(word, choice), abbreviates ? std::size_t{2} : SIZE_MAX);
  };
  const std::string& nearest = *std::ranges::min_element(choices, {}, distance);
  const bool is_close =
      distance(nearest) <= std::max<std::size_t>(2, word.size() / 3) && distance(nearest) < word.size();
  return is_close ? std::optional(nearest) : std::nullopt;
}

std::string suggestion(std::string_view word, std::span<const std::string> choices) {
  if (const auto match = close_match(word, choices)) return fmt::format("did you mean '{}'?", *match);
  return choices.empty() ? "there are none to choose from" : "the choices are " + join(choices, ", ");
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace yoke::detail
