#pragma once

#include <optional>
#include <string_view>

#include "yoke/data/source.hpp"

/// What the text of one cell stands for. It has no white space at its ends.
namespace yoke::detail::io {

/// Whether it says that the value is missing.
bool is_gap(std::string_view cell);

/// A number as programs write it, such as -1.5e3.
std::optional<double> read_plain_number(std::string_view cell, Decimal decimal = Decimal::point);

struct Amount {
  double value;
  std::string_view unit;  ///< a currency sign, "%" or nothing
};

/// A number as people write it, such as $1,250.00, (3) or 5%, which is 0.05.
std::optional<Amount> read_amount(std::string_view cell, Decimal decimal);
/// Whether it is one with either decimal mark.
bool is_amount(std::string_view cell);

/// A date, with or without a time of day, in seconds since 1970.
std::optional<double> read_date(std::string_view cell, DateOrder order);

}  // namespace yoke::detail::io
