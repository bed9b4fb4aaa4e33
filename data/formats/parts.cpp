#include "yoke/data/formats/parts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {

Part::Part(std::string part_name) : name(std::move(part_name)) {
  const std::vector<std::string> words = words_in(name);
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  if (has({"test", "testing"}) || name.find("t10k") != std::string::npos) {
    split = Split::test;
  } else if (has({"train", "training", "batch"})) {
    split = Split::train;
  }
  const bool validates = has({"val", "valid", "validation"});
  const bool has_two_splits = validates && split;
  if (validates) split = Split::validation;
  if (has_two_splits || has({"names", "meta"})) {
    role = other;
  } else if (has({"lengths", "length", "lens"})) {
    role = lengths;
  } else if (has({"labels", "label", "y", "targets", "target"}) || name == "arr_1") {
    role = labels;
  } else if (has({"images", "image", "x", "data", "features", "inputs", "sequences"}) || name == "arr_0") {
    role = features;
  }
}

std::vector<std::string> Selection::all(Part::Role role) const {
  std::vector<std::string> names;
  for (const Part& part : parts) {
    if (part.role == role) names.push_back(part.name);
  }
  return names;
}

std::optional<std::string> Selection::one(Part::Role role, const std::string& place) const {
  const std::vector<std::string> names = all(role);
  if (names.size() > 1) refuse(place, fmt::format("cannot choose among {}; pass the files by name", listed(names)));
  return names.empty() ? std::nullopt : std::optional(names[0]);
}

Selection select_parts(const std::string& place, std::vector<Part> parts, std::optional<Split> asked, Purpose purpose) {
  using enum Split;
  std::set<Split> held;
  bool has_unnamed = false;
  for (const Part& part : parts) {
    if (part.role == Part::features && part.split) held.insert(*part.split);
    has_unnamed |= part.role == Part::features && !part.split;
  }
  // What names no split is the training data, as x is beside x_val, or else belongs to the only split there is.
  const bool unnamed_trains = has_unnamed && !held.empty() && held.insert(train).second;
  Selection selection{.split = asked};
  for (const Split split : purpose == Purpose::training     ? std::array{train, test, validation}
                           : purpose == Purpose::validation ? std::array{validation, test, train}
                                                            : std::array{test, validation, train}) {
    if (!selection.split && held.contains(split)) selection.split = split;
  }
  if (held.empty()) selection.split.reset();
  if (selection.split && held.erase(*selection.split) == 0)
    refuse(place, fmt::format("holds no {} split", name_of(*selection.split)));
  selection.other_splits = held;
  for (Part& part : parts) {
    if (!part.split && unnamed_trains) part.split = train;
    if (!part.split && held.empty() && part.role != Part::features) part.split = selection.split;
    if (part.split == selection.split) selection.parts.push_back(part);
  }
  return selection;
}

std::string_view name_of(Split split) { return std::array{"train", "test", "validation"}[static_cast<int>(split)]; }

}  // namespace yoke::detail::io
