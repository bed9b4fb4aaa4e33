#pragma once

#include <cstdio>

#include <nlohmann/json.hpp>

#include "yoke/data/source.hpp"
#include "yoke/training/epoch_choice.hpp"

namespace yoke::cli {

using Json = nlohmann::ordered_json;

/// A command's output. Lines for people go to stdout, unless that is kept for results that programs read.
/// They may hold any of the user's text: control characters, tabs and newlines among them, are shown as escapes.
class Console {
 public:
  explicit Console(bool reserve_stdout) : stream_(reserve_stdout ? stderr : stdout) {}

  void say(std::string_view line) const;
  void say(const std::vector<std::string>& lines) const;
  /// The same after an empty line.
  void say_paragraph(const std::vector<std::string>& lines) const;
  /// One line with tabs between the fields, for other programs to cut.
  void say_fields(const std::vector<std::string>& fields) const;
  /// Warnings always go to stderr.
  void say(const Notes& notes) const;
  std::FILE* stream() const { return stream_; }

 private:
  std::FILE* stream_;
};

/// On one line. NaN becomes null.
std::string to_text(const Json& object);
/// Prints that on stdout.
void print_json(const Json& object);

template <class T>
Json list_or_null(const std::vector<T>& list) {
  return list.empty() ? Json() : Json(list);
}
Json json_of(const std::optional<Scores>& scores);
Json json_of(const Plan& plan);
/// For example "loss 0.3127, accuracy 88.91%".
std::string describe(const Scores& scores);
/// What follows that for a metric that it leaves out, such as ", auc 97.10%".
std::string describe_further(const Scores& scores, detail::Metric metric);
/// For example "0.42 s" or "3 min 07 s".
std::string format_seconds(double seconds);
/// Lines whose columns are as wide as their widest cell. The first `text_columns` are aligned left, and the others
/// right.
std::vector<std::string> format_table(std::vector<std::vector<std::string>> rows, std::size_t text_columns = 1);

}  // namespace yoke::cli
