#include "yoke/runtime/support/strict_json.hpp"

#include <cstring>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

using nlohmann::json;

/// Checks a text without building anything. The library's parser with a callback would take quadratic time.
class Checker : public json::json_sax_t {
 public:
  Checker(std::string_view what, int most_depth, std::size_t most_keys)
      : what_(what), most_depth_(most_depth), most_keys_(most_keys) {}

  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) throw InputError(fmt::format("{} names '{:.80}' twice", what_, name));
    if (keys_.back().size() > most_keys_)
      throw InputError(fmt::format("{} has an object with more than {} keys", what_, most_keys_));
    return true;
  }
  bool parse_error(std::size_t, const std::string&, const json::exception& error) override {
    // The message begins with the library's "[code] ".
    throw InputError(fmt::format("{} is not valid JSON:{:.200}", what_, std::strchr(error.what(), ']') + 1));
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(std::int64_t) override { return true; }
  bool number_unsigned(std::uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(binary_t&) override { return true; }

 private:
  bool enter() {
    if (std::ssize(keys_) == most_depth_)
      throw InputError(fmt::format("{} nests deeper than the limit of {} levels", what_, most_depth_));
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view what_;
  int most_depth_;
  std::size_t most_keys_;
  std::vector<std::set<std::string>> keys_;  // of each open object
};

/// The parser would stop at one, and ignore the rest.
void refuse_zero_bytes(std::string_view what, std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw InputError(fmt::format("{} holds a zero byte, so it is not UTF-8 text", what));
}

}  // namespace

json parse_strictly(std::string_view what, std::string_view text, int most_depth) {
  refuse_zero_bytes(what, text);
  Checker checker(what, most_depth, SIZE_MAX);
  json::sax_parse(text, &checker);
  return json::parse(text);
}

nlohmann::ordered_json parse_typed(std::string_view what, std::string_view text, int most_depth) {
  constexpr std::size_t most_keys = 256;  // an ordered object finds each by a linear search
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw InputError(fmt::format("{} is UTF-16 text; save it as UTF-8", what));
  refuse_zero_bytes(what, text);
  Checker checker(what, most_depth, most_keys);
  json::sax_parse(text, &checker, json::input_format_t::json, true, true);
  return nlohmann::ordered_json::parse(text, nullptr, true, true);
}

}  // namespace yoke::detail
