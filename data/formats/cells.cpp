#include "yoke/data/formats/cells.hpp"

#include <algorithm>
#include <chrono>
#include <clocale>
#include <cstring>
#include <ctime>
#include <string>

#include <fast_float/fast_float.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

using Signs = std::initializer_list<std::string_view>;

constexpr std::string_view digits = "0123456789";

/// Removes the first of `signs` that starts `text`, and returns it.
std::string_view take_prefix(std::string_view& text, Signs signs) {
  for (const std::string_view sign : signs) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    return sign;
  }
  return {};
}

std::string_view take_suffix(std::string_view& text, Signs signs) {
  for (const std::string_view sign : signs) {
    if (!text.ends_with(sign)) continue;
    text.remove_suffix(sign.size());
    return sign;
  }
  return {};
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view run = text.substr(0, text.find_first_not_of(digits));
  text.remove_prefix(run.size());
  return run;
}

/// A number without a sign, whose whole part may be cut into groups: of three digits, or of two as in India's 1,50,000.
std::optional<double> read_grouped(std::string_view text, Decimal decimal) {
  const Signs separators{decimal == Decimal::point ? "," : ".", " ", "\u00a0", "\u202f", "\u2009", "'", "\u2019"};
  std::string number(take_digits(text));
  if (const std::string_view separator = take_prefix(text, separators); !separator.empty()) {
    if (number.empty() || number.size() > 3 || number[0] == '0') return {};
    for (bool goes_on = true; goes_on;) {
      const std::string_view group = take_digits(text);
      goes_on = !take_prefix(text, {separator}).empty();
      if (group.size() != 3 && !(goes_on && group.size() == 2 && separator == ",")) return {};
      number += group;
    }
  }
  return text.starts_with('-') ? std::nullopt : read_plain_number(number.append(text), decimal);
}

/// Reads `format` from the start of `text` into `time`, and returns what follows; null if it does not fit.
const char* scan(const char* text, const char* format, std::tm& time) {
  static const locale_t english = newlocale(LC_ALL_MASK, "C", nullptr);  // whatever the program's locale is
  return strptime_l(text, format, &time, english);
}

/// The seconds that `text`, all that follows a date, adds to it.
std::optional<double> read_time(const char* text) {
  if (*text == '\0') return 0;
  if (*text != 'T' && *text != ' ' && *text != ',') return {};
  for (const char* format : {" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M"}) {
    std::tm time{};
    const char* rest = scan(text + 1, format, time);
    if (!rest) continue;
    const std::string_view fraction(rest, *rest == '.' ? 1 + std::strspn(rest + 1, "0123456789") : 0);
    std::tm zone{};
    rest += fraction.size();
    if (*rest != '\0') rest = scan(rest, std::string_view(rest) == " UTC" ? " UTC" : " %z", zone);
    if (!rest || *rest != '\0') return {};
    return time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec - zone.tm_gmtoff +
           read_plain_number(fraction).value_or(0);
  }
  return {};
}

std::optional<double> read_date_as(const std::string& text, const char* format) {
  using namespace std::chrono;
  std::tm time{.tm_mday = 1};
  const char* rest = scan(text.c_str(), format, time);
  const year_month_day date = year(time.tm_year + 1900) / (time.tm_mon + 1) / time.tm_mday;
  // %Y also takes years of two digits, and %y those of one, as in the version 1.2.3.
  if (!rest || !date.ok() || date.year() < year(1000)) return {};
  // Far from today, 4471-03 is a part's number and not a month.
  if (std::string_view(format) == "%Y-%m" && (date.year() < year(1800) || date.year() > year(2100))) return {};
  if (std::string_view(format).ends_with(".%y") && rest - text.c_str() < 8) return {};
  const auto since_midnight = read_time(rest);
  if (!since_midnight) return {};
  return static_cast<double>(sys_seconds(sys_days(date)).time_since_epoch().count()) + *since_midnight;
}

}  // namespace

bool is_gap(std::string_view cell) {
  constexpr std::string_view marks[] = {"",     "NA",   "na",   "N/A", "n/a",  "NaN",  "nan", "NAN",
                                        "null", "NULL", "Null", "?",   "#N/A", "<NA>", "NaT", "\\N"};
  return cell.size() <= 4 && std::ranges::find(marks, cell) != std::end(marks);
}

std::optional<double> read_plain_number(std::string_view cell, Decimal decimal) {
  if (cell.empty() || cell.ends_with(',')) return {};
  double value = 0;
  const char* const begin = std::to_address(cell.begin());
  const char* const end = begin + cell.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal == Decimal::point ? '.' : ',');
  const auto result = fast_float::from_chars_advanced(begin, end, value, options);
  if (result.ptr != end || result.ec == std::errc::invalid_argument) return {};
  return value;
}

std::optional<Amount> read_amount(std::string_view cell, Decimal decimal) {
  if (const auto plain = read_plain_number(cell, decimal)) return Amount{*plain};
  if (cell.find_first_of(digits) == std::string_view::npos) return {};
  const Signs signs{"-", "\u2212", "+"}, units{"$", "€", "£", "¥", "₹", "₩", "₽", "R$", "US$", "%"};
  std::string_view sign = cell.ends_with(')') ? take_prefix(cell, {"("}) : "";
  if (!sign.empty()) cell.remove_suffix(1);
  if (sign.empty()) sign = take_prefix(cell, signs);
  std::string_view unit = take_prefix(cell, units);
  if (unit.empty()) unit = take_suffix(cell, units);
  cell = trimmed(cell);
  if (sign.empty()) sign = take_prefix(cell, signs);
  if (sign.empty()) sign = take_suffix(cell, {"-"});
  const auto value = read_grouped(cell, decimal);
  if (!value) return {};
  return Amount{(sign.empty() || sign == "+" ? *value : -*value) / (unit == "%" ? 100 : 1), unit};
}

bool is_amount(std::string_view cell) {
  return !is_gap(cell) && (read_amount(cell, Decimal::point) || read_amount(cell, Decimal::comma));
}

std::optional<double> read_date(std::string_view cell, DateOrder order) {
  static constexpr const char* in_order[][6] = {
      {"%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"},
      {"%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"}};
  static constexpr const char* others[] = {"%Y/%m/%d", "%Y.%m.%d",     "%d %b %Y",     "%d-%b-%Y",
                                           "%d-%b-%y", "%b %d, %Y",    "%b %d %Y",     "%b %Y",
                                           "%Y-%m",    "%a, %d %b %Y", "%a, %b %d, %Y"};
  const std::string text(cell);
  if (const auto iso = read_date_as(text, "%Y-%m-%d")) return iso;
  for (const auto formats : {std::span<const char* const>(in_order[static_cast<int>(order)]), {others}}) {
    for (const char* format : formats) {
      if (const auto date = read_date_as(text, format)) return date;
    }
  }
  return {};
}

}  // namespace yoke::detail::io
