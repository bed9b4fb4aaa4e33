#pragma once

#include "yoke/experiments/explain/verdict.hpp"
#include "yoke/experiments/report/markup.hpp"

namespace yoke::detail {

/// A sentence on what was compared.
std::string scope_of(const Explanation& explanation);
/// A column for each measurement, and a row for each part of its time.
TextTable time_table(const Explanation& explanation);
/// A sentence on the batch from which the challenger wins.
std::string race_summary(const Explanation& explanation);

/// One page that needs no network. `name` is the model's.
std::string to_html(const Explanation& explanation, const Architecture& architecture, std::string_view name);

}  // namespace yoke::detail
