#include "yoke/data/preprocessing/names.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

std::string loose_form(std::string_view name) {
  // Longer numbers that differ may be the same double.
  const auto number = read_plain_number(name);
  return number && std::abs(*number) < 1e15 ? fmt::format("{}", *number) : folded(name);
}

}  // namespace

std::vector<std::string> distinct_names(std::span<const std::string> spellings) {
  std::set<std::string> names, truth_values;
  for (const std::string_view spelling : std::unordered_set<std::string_view>(spellings.begin(), spellings.end()))
    names.insert(composed(spelling));
  std::vector<std::string> kept;
  for (const std::string& name : names) {
    const std::string lower = folded(name);
    if ((lower != "true" && lower != "false") || truth_values.insert(lower).second) kept.push_back(name);
  }
  return kept;
}

std::vector<std::string> look_alikes(std::span<const std::string> names) {
  std::map<std::string, std::string> by_key;
  for (const std::string& name : names) {
    const auto [entry, is_new] = by_key.emplace(folded(name.substr(0, name.size() - name.ends_with('.'))), name);
    // Single letters in both cases are an alphabet.
    if (!is_new && name.size() > 1) return {entry->second, name};
  }
  return {};
}

std::vector<Index> positions_of(std::span<const std::string> wanted, std::span<const std::string> headings) {
  std::vector<Index> positions;
  for (const std::string& name : wanted) {
    auto found = std::ranges::find(headings, name);
    if (found == headings.end()) found = std::ranges::find(headings, folded(name), folded);
    if (found == headings.end() || std::ranges::count(positions, found - headings.begin()) > 0) return {};
    positions.push_back(found - headings.begin());
  }
  return positions;
}

std::vector<std::string> if_distinct(const std::vector<std::string>& headings) {
  return std::ranges::count(headings, "") == 0 && are_same_columns(headings, headings) ? headings
                                                                                       : std::vector<std::string>();
}

bool are_same_columns(std::span<const std::string> first, std::span<const std::string> second) {
  return first.size() == second.size() && positions_of(first, second).size() == first.size();
}

NameIndex::NameIndex(std::span<const std::string> names) {
  for (Index n = 0; n < std::ssize(names); ++n) {
    exact_.emplace(names[n], n);
    if (const auto [entry, is_new] = loose_.emplace(loose_form(names[n]), n); !is_new) entry->second.reset();
  }
  for (Index n = 0; n < std::ssize(names); ++n) exact_.emplace(composed(names[n]), n);
}

std::optional<Index> NameIndex::find(std::string_view name) const {
  if (const auto found = exact_.find(std::string(name)); found != exact_.end()) return found->second;
  if (const auto found = exact_.find(composed(name)); found != exact_.end()) return found->second;
  const auto found = loose_.find(loose_form(name));
  return found == loose_.end() ? std::nullopt : found->second;
}

}  // namespace yoke::detail::io
