#pragma once

#include <span>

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

/// The parts that make up one split.
struct Selection {
  std::vector<Part> parts;
  bool is_split = false;
  bool has_test_split = false;

  std::vector<std::string> all(Part::Role role) const;
  /// Refuses several parts with this role, as there is no telling which is meant.
  std::optional<std::string> one(Part::Role role, const std::string& place) const;
};

/// The parts of the split that is `asked` for; otherwise of the `preferred` split, or of the only one there is.
Selection select_parts(const std::string& place, std::span<const Part> parts, std::optional<Split> asked,
                       Split preferred);

}  // namespace yoke::detail::io
