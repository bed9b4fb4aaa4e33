#include "yoke/runtime/support/printable.hpp"

#include <cstdio>
#include <locale>
#include <mutex>
#include <set>

#include <fmt/core.h>

namespace yoke::detail {
namespace {

/// Whether it moves the cursor, starts an escape sequence, ends a line, or turns the rest of the line round.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(char32_t code) {
  if (code == '\t') return "\\t";
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return fmt::format("\\u{:04x}", std::uint32_t{code});
}

struct Character {
  char32_t code;
  std::size_t bytes;  ///< zero if they are not UTF-8
};

Character first_character(std::string_view text) {
  static const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto *const first = reinterpret_cast<const char8_t*>(text.data()), *next = first;
  std::mbstate_t state{};
  char32_t code = 0, *written = nullptr;
  utf8.in(state, first, first + text.size(), next, &code, &code + 1, written);
  return {code, written == &code ? 0 : static_cast<std::size_t>(next - first)};
}

}  // namespace

std::string printable(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes == 0) {
      line += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (is_control(code)) {
      line += escaped(code);
    } else {
      line += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return line;
}

void warn(std::string_view message) { std::fprintf(stderr, "warning: %s\n", printable(message).c_str()); }

void warn_once(const std::string& message) {
  static std::mutex mutex;
  static auto* const given = new std::set<std::string>;  // never destroyed, since a static object may start a Runtime
  const std::scoped_lock lock(mutex);
  if (given->insert(message).second) warn(message);
}

}  // namespace yoke::detail
