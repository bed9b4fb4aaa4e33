#include "yoke/data/formats/csv_field.hpp"

#include <cmath>

#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {

std::string escape_csv(std::string_view text) {
  std::string field = io::as_utf8(text);
  const std::string_view visible = io::trimmed(field);
  const auto number = parse_number<double>(visible);
  if (visible.find_first_of("=+-@") == 0 && !(number && std::isfinite(*number))) field.insert(field.begin(), '\'');
  if (field.find_first_of(",;\"\t\r\n") == std::string::npos) return field;
  return '"' + join(split(field, '"'), "\"\"") + '"';
}

}  // namespace yoke::detail
