#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "yoke/runtime/shape.hpp"

/// The names of classes, categories and ids.
namespace yoke::detail::io {

/// The distinct `spellings`, sorted. Two forms of an accented letter are one name, and so are TRUE and True.
std::vector<std::string> distinct_names(std::span<const std::string> spellings);

/// The first two of these distinct `names` that differ only in letter case or a closing full stop; or none.
std::vector<std::string> look_alikes(std::span<const std::string> names);

/// Where each of the `wanted` columns is among `headings`, by its name or else in another case; none unless all are.
std::vector<Index> positions_of(std::span<const std::string> wanted, std::span<const std::string> headings);
/// These names, or none if they do not tell their columns apart.
std::vector<std::string> if_distinct(const std::vector<std::string>& headings);
/// Whether these are the same columns, in any order.
bool are_same_columns(std::span<const std::string> first, std::span<const std::string> second);

/// Finds a name as it is spelt or, if that leaves one choice, as a spreadsheet respells it: TRUE for True, 7 for 007.
class NameIndex {
 public:
  explicit NameIndex(std::span<const std::string> names);

  std::optional<Index> find(std::string_view name) const;

 private:
  std::unordered_map<std::string, Index> exact_;
  std::unordered_map<std::string, std::optional<Index>> loose_;
};

}  // namespace yoke::detail::io
