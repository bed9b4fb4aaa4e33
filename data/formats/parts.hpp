#pragma once

#include <set>

#include "yoke/data/source.hpp"

namespace yoke::detail::io {

/// A file in a folder or an array in an npz file, with what its name says about it.
struct Part {
  enum Role { unknown, features, labels, lengths, other };

  explicit Part(std::string part_name);

  std::string name;
  Role role = unknown;
  std::optional<Split> split;
};

/// What data is read for, which decides the split unless the user chooses one.
enum class Purpose { training, validation, evaluation, prediction };

/// The parts that make up one split.
struct Selection {
  std::vector<Part> parts;
  std::optional<Split> split;  ///< none if the names tell of no splits
  std::set<Split> other_splits;

  std::vector<std::string> all(Part::Role role) const;
  /// Refuses several parts with this role, as there is no telling which is meant.
  std::optional<std::string> one(Part::Role role, const std::string& place) const;
};

/// The parts of the split that is `asked` for, or else of the one that suits the `purpose` best.
Selection select_parts(const std::string& place, std::vector<Part> parts, std::optional<Split> asked, Purpose purpose);

std::string_view name_of(Split split);

}  // namespace yoke::detail::io
