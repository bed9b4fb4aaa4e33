#pragma once

#include <cstdio>

#include <nlohmann/json.hpp>

#include "yoke/data/source.hpp"
#include "yoke/training/scores.hpp"

namespace yoke::cli {

using Json = nlohmann::ordered_json;

/// A command's output. Lines for people go to stdout, unless that is kept for results that programs read.
class Console {
 public:
  explicit Console(bool reserve_stdout) : stream_(reserve_stdout ? stderr : stdout) {}

  void say(std::string_view line) const;
  /// Warnings always go to stderr.
  void say(const Notes& notes) const;
  std::FILE* stream() const { return stream_; }

 private:
  std::FILE* stream_;
};

/// Prints one line on stdout. NaN becomes null.
void print_json(const Json& object);

template <class T>
Json list_or_null(const std::vector<T>& list) {
  return list.empty() ? Json() : Json(list);
}
Json json_of(const std::optional<Scores>& scores);
Json json_of(const Plan& plan);
/// For example "loss 0.3127, accuracy 88.91%".
std::string describe(const Scores& scores);
/// For example "1 core" or "2 cores".
std::string counted(Index count, std::string_view noun);
/// For example "0.42 s" or "3 min 07 s".
std::string format_seconds(double seconds);
/// Columns that are as wide as their widest cell. The first `text_columns` are aligned left, and the others right.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns = 1);

}  // namespace yoke::cli
