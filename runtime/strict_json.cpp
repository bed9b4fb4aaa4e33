#include "yoke/runtime/strict_json.hpp"

#include <set>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

using nlohmann::json;

/// Checks a text without building anything. The library's parser with a callback would take quadratic time.
class Checker : public json::json_sax_t {
 public:
  Checker(std::string_view what, int most_depth) : what_(what), most_depth_(most_depth) {}

  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) throw InputError(fmt::format("{} names '{:.80}' twice", what_, name));
    return true;
  }
  bool parse_error(std::size_t position, const std::string&, const json::exception&) override {
    throw InputError(fmt::format("{} is not valid JSON, at byte {}", what_, position));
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
  std::vector<std::set<std::string>> keys_;  // of each open object
};

}  // namespace

json parse_strictly(std::string_view what, std::string_view text, int most_depth) {
  Checker checker(what, most_depth);
  json::sax_parse(text, &checker);
  return json::parse(text);
}

}  // namespace yoke::detail
