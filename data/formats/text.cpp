#include "yoke/data/formats/text.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>

#include <fmt/core.h>
#include <iconv.h>
#include <utf8proc.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

bool is_printable(unsigned char c) { return c >= 32 || c == '\t' || c == '\n' || c == '\r' || c == '\f' || c == 0x1a; }

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 128; });
}

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// UTF-16 starts with a byte-order mark, or has a zero beside each of its first characters. Null for anything else.
const char* wide_encoding(std::string_view head) {
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) return "UTF-16";
  head = head.substr(0, 16);
  for (const std::size_t zero : {0, 1}) {
    bool fits = head.size() >= 4;
    for (std::size_t i = 0; i < head.size(); ++i) fits &= i % 2 == zero ? head[i] == 0 : is_printable(head[i]);
    if (fits) return zero == 0 ? "UTF-16BE" : "UTF-16LE";
  }
  return nullptr;
}

class Decoder {
 public:
  explicit Decoder(const char* encoding) {
    iconv_t opened = iconv_open("UTF-8", encoding);
    if (opened == reinterpret_cast<iconv_t>(-1)) throw Error(fmt::format("this system cannot convert {}", encoding));
    state_.reset(opened, iconv_close);
  }

  /// Converts `text` up to its first character that is cut off or invalid, and leaves the rest in it.
  std::string take(std::string_view& text) const {
    std::string utf8(3 * text.size(), '\0');
    char *in = const_cast<char*>(text.data()), *out = utf8.data();
    std::size_t in_left = text.size(), out_left = utf8.size();
    if (in_left > 0) iconv(state_.get(), &in, &in_left, &out, &out_left);
    text.remove_prefix(text.size() - in_left);
    utf8.resize(utf8.size() - out_left);
    return utf8;
  }

 private:
  std::shared_ptr<void> state_;
};

Stream::Producer decoding(Stream stream, const char* encoding) {
  return [stream = std::move(stream), decoder = Decoder(encoding), text = std::string()](std::span<char> out) mutable {
    while (text.empty()) {
      const std::string_view block = stream.peek(1 << 14);
      if (block.empty()) break;
      std::string_view rest = block;
      text = decoder.take(rest);
      if (rest.size() == block.size()) refuse(stream.name(), "truncated or corrupt: a UTF-16 character is not whole");
      stream.take(block.size() - rest.size(), "the text");
    }
    const std::size_t count = text.copy(out.data(), out.size());
    text.erase(0, count);
    return count;
  };
}

std::string mapped(std::string_view text, int options) {
  const std::string utf8 = as_utf8(text);
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(bytes_of(utf8), std::ssize(utf8), &result, static_cast<utf8proc_option_t>(options));
  if (size < 0) throw Error(utf8proc_errmsg(size));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return {result, result + size};
}

}  // namespace

bool is_text(std::string_view head) {
  // A few control characters are damage in a cell, unless the first byte could be the label of a binary record.
  const std::size_t tolerated = head.empty() || static_cast<unsigned char>(head[0]) < ' ' ? 0 : head.size() / 50;
  return wide_encoding(head) || head.size() - std::ranges::count_if(head, is_printable) <= tolerated;
}

Stream open_text(const std::filesystem::path& file) {
  Stream stream = Stream::open(file);
  if (const char* encoding = wide_encoding(stream.peek(16)))
    stream = Stream(file.string(), decoding(std::move(stream), encoding), 0, false);
  while (stream.peek(utf8_mark.size()) == utf8_mark) stream.take(utf8_mark.size(), "the byte-order mark");
  return stream;
}

std::string decoded(std::string_view text, const char* encoding) {
  const Decoder decoder(encoding);
  std::string utf8 = decoder.take(text);
  while (!text.empty()) utf8 += decoder.take(text = text.substr(1));
  return utf8;
}

std::string as_utf8(std::string_view text) {
  const bool is_utf8 =
      is_ascii(text) || utf8proc_decompose(bytes_of(text), std::ssize(text), nullptr, 0, UTF8PROC_STABLE) >= 0;
  return is_utf8 ? std::string(text) : decoded(text, "WINDOWS-1252");
}

std::string composed(std::string_view text) {
  return is_ascii(text) ? std::string(text) : mapped(text, UTF8PROC_COMPOSE);
}

std::string folded(std::string_view text) { return mapped(text, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD); }

std::vector<std::string> words_in(std::string_view name) {
  const auto is_small = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  std::vector<std::string> words;
  for (char before = ' '; const char c : name) {
    if (is_small(c) || is_capital(c)) {
      if (is_small(before) ? is_capital(c) : !is_capital(before)) words.emplace_back();
      words.back() += is_capital(c) ? static_cast<char>(c - 'A' + 'a') : c;
    }
    before = c;
  }
  return words;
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

std::string count_of(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace yoke::detail::io
