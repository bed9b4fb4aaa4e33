#include "yoke/data/formats/parts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

/// The runs of letters in `name`, in lower case. A capital after a small letter starts a new one.
std::vector<std::string> words_in(std::string_view name) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const std::string lower = lower_case(name);
  std::vector<std::string> words;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!is_lower(lower[i])) continue;
    if (i == 0 || !is_lower(lower[i - 1]) || (is_lower(name[i - 1]) && !is_lower(name[i]))) words.emplace_back();
    words.back() += lower[i];
  }
  return words;
}

}  // namespace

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
  if (has({"val", "valid", "validation", "names", "meta"})) {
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

Selection select_parts(const std::string& place, std::span<const Part> parts, std::optional<Split> asked,
                       Split preferred) {
  const auto holds = [&](Split split) {
    return std::ranges::any_of(parts,
                               [&](const Part& part) { return part.split == split && part.role == Part::features; });
  };
  const bool both = holds(Split::train) && holds(Split::test);
  Selection selection{.is_split = holds(Split::train) || holds(Split::test)};
  const Split chosen = asked.value_or(both ? preferred : holds(Split::test) ? Split::test : Split::train);
  if (selection.is_split && !holds(chosen)) {
    refuse(place, fmt::format("holds no {} split", chosen == Split::train ? "train" : "test"));
  }
  selection.has_test_split = both && chosen == Split::train;
  for (const Part& part : parts) {
    // A part that names no split, such as `lengths` beside `x_train`, belongs to the only split there is.
    const bool is_shared = !part.split && !both && !(selection.is_split && part.role == Part::features);
    if (is_shared || (selection.is_split && part.split == chosen)) selection.parts.push_back(part);
  }
  return selection;
}

}  // namespace yoke::detail::io
