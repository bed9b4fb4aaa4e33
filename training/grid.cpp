#include "yoke/training/grid.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr Index most_combinations = 100'000;

void check(const GridAxis& axis, const Flags& fixed) {
  // Any other would need another copy of the data.
  const std::vector<std::string> varied{"lr",  "seed",         "batch",     "epochs",   "optimizer", "momentum",
                                        "eps", "weight-decay", "clip-norm", "schedule", "warmup",    "label-smoothing"};
  if (!std::ranges::count(varied, axis.flag)) {
    throw InputError("a search cannot vary that; " + (close_match(axis.flag, varied)
                                                          ? suggestion(axis.flag, varied)
                                                          : "it varies " + join(varied, ", ")));
  }
  if (fixed.contains(axis.flag)) throw InputError(fmt::format("--{} is given too; leave one of them out", axis.flag));
  if (axis.values.empty()) throw InputError("it has no values");
  std::set<std::string> seen;
  for (const std::string& value : axis.values) {
    Flags flags{{axis.flag, value}};
    flags.emplace("optimizer", axis.flag == "momentum" ? "sgd" : "adam");  // under which the value is recorded
    if (!seen.insert(recorded_flags(parse_flags(flags)).at(axis.flag)).second)
      throw InputError(fmt::format("the value {} is repeated", value));
  }
}

}  // namespace

Grid::Grid(std::vector<GridAxis> axes, Flags fixed) : axes_(std::move(axes)), fixed_(std::move(fixed)) {
  if (axes_.empty()) throw InputError("--grid is required: a flag and the values to try, such as --grid lr=0.1,0.01");
  for (const GridAxis& axis : axes_) {
    explained("--grid " + axis.flag, [&] {
      if (std::ranges::count(axes_, axis.flag, &GridAxis::flag) > 1)
        throw InputError("it is given more than once; list all its values in one place");
      check(axis, fixed_);
    });
    size_ *= std::ssize(axis.values);
    if (size_ > most_combinations)
      throw InputError(fmt::format("the grid has more than {} combinations; try fewer values", most_combinations));
  }
}

Flags Grid::settings(Index combination) const {
  Flags flags;
  for (const auto& [flag, values] : std::views::reverse(axes_)) {
    flags[flag] = values[combination % std::ssize(values)];
    combination /= std::ssize(values);
  }
  return flags;
}

RunOptions Grid::options(Index combination) const {
  Flags flags = settings(combination);
  flags.insert(fixed_.begin(), fixed_.end());
  return parse_flags(flags);
}

std::string Grid::describe(Index combination) const {
  const Flags flags = settings(combination);
  std::vector<std::string> parts;
  parts.reserve(axes_.size());
  for (const GridAxis& axis : axes_) parts.push_back(axis.flag + "=" + flags.at(axis.flag));
  return join(parts, " ");
}

}  // namespace yoke::detail
