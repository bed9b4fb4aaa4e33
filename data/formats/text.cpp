#include "yoke/data/formats/text.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>

#include <fmt/core.h>

namespace yoke::detail::io {
namespace {

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

bool is_printable(unsigned char c) { return c >= 32 || c == '\t' || c == '\n' || c == '\r' || c == '\f' || c == 0x1a; }

/// The byte order, if `head` is UTF-16: it has a mark, or is ASCII with a zero beside each character.
std::optional<std::endian> utf16_order(std::string_view head) {
  if (head.starts_with("\xff\xfe")) return std::endian::little;
  if (head.starts_with("\xfe\xff")) return std::endian::big;
  head = head.substr(0, 16);
  for (const std::size_t zero : {0, 1}) {
    bool fits = head.size() >= 4;
    for (std::size_t i = 0; i < head.size(); ++i) fits &= i % 2 == zero ? head[i] == 0 : is_printable(head[i]);
    if (fits) return zero == 0 ? std::endian::big : std::endian::little;
  }
  return {};
}

Stream::Producer utf16_decoder(Stream stream, std::endian order) {
  return [stream = std::move(stream), order, text = std::string(), high = char32_t{}](std::span<char> out) mutable {
    while (text.empty()) {
      std::string block(1 << 14, '\0');
      block.resize(stream.read(block));
      if (block.size() % 2 != 0) refuse(stream.name(), "truncated: it ends inside a UTF-16 character");
      if (block.empty()) break;
      for (std::size_t i = 0; i < block.size(); i += 2) {
        if (order == std::endian::big) std::swap(block[i], block[i + 1]);
        const char32_t unit = static_cast<unsigned char>(block[i]) | static_cast<unsigned char>(block[i + 1]) << 8;
        if ((unit & 0xfc00) == 0xd800) {
          high = unit & 0x3ff;
        } else {
          append_utf8(text, (unit & 0xfc00) == 0xdc00 ? 0x10000 + (high << 10 | (unit & 0x3ff)) : unit);
        }
      }
    }
    const std::size_t count = text.copy(out.data(), out.size());
    text.erase(0, count);
    return count;
  };
}

bool is_utf8(std::string_view text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    char32_t code = lead & 0x7f >> length;
    for (int k = 1; k < length; ++k, ++i) {
      if (i == text.size() || (text[i] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[i] & 0x3f);
    }
    constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

}  // namespace

bool is_text(std::string_view head) {  // A few control characters are damage in a cell, unless the first byte could be
                                       // the label of a binary record.
  const std::size_t tolerated = head.empty() || static_cast<unsigned char>(head[0]) < ' ' ? 0 : head.size() / 50;
  return utf16_order(head) || head.size() - std::ranges::count_if(head, is_printable) <= tolerated;
}

Stream open_text(const std::filesystem::path& file) {
  Stream stream = Stream::open(file);
  if (const auto order = utf16_order(stream.peek(16))) {
    stream = Stream(file.string(), utf16_decoder(std::move(stream), *order), 0, false);
  }
  while (stream.peek(utf8_mark.size()) == utf8_mark) stream.take(utf8_mark.size(), "the byte-order mark");
  return stream;
}

std::string as_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  constexpr std::u16string_view from_128 = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  std::string converted;
  for (const unsigned char c : text) append_utf8(converted, c >= 128 && c < 160 ? from_128[c - 128] : c);
  return converted;
}

void append_utf8(std::string& text, char32_t code_point) {
  const int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  constexpr unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(lead[more] | code_point >> 6 * more);
  for (int k = more - 1; k >= 0; --k) text += static_cast<char>(0x80 | (code_point >> 6 * k & 0x3f));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  return lower;
}

std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7f; };
  while (!text.empty() && !(is_plain(text.front()) && is_plain(text.back()))) {
    const std::size_t before = text.size();
    // The last three are a no-break space, a zero-width space and a byte-order mark.
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\f", "\x1a", "\u00a0", "\u200b", "\ufeff"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
    if (text.size() == before) break;
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  std::size_t kept = std::min<std::size_t>(text.size(), 60);
  while (kept > 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;
  return fmt::format("'{}{}'", as_utf8(text.substr(0, kept)), kept < text.size() ? "..." : "");
}

std::string listed(std::span<const std::string> names) {
  constexpr std::size_t most = 10;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), most))) {
    list += (list.empty() ? "" : ", ") + in_quotes(name);
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

std::vector<std::string> look_alikes(std::span<const std::string> names) {
  std::map<std::string, std::string> by_key;
  for (const std::string& name : names) {
    const auto [entry, is_new] = by_key.emplace(lower_case(name.substr(0, name.size() - name.ends_with('.'))), name);
    // Single letters in both cases are an alphabet.
    if (!is_new && name.size() > 1) return {entry->second, name};
  }
  return {};
}

}  // namespace yoke::detail::io
