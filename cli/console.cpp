#include "console.hpp"

#include <fmt/core.h>

#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

/// A failed write shows when the program ends; it must not end a training.
void write_line(std::FILE* stream, std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fputc('\n', stream);
  std::fflush(stream);
}

std::vector<std::string> printable_cells(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = detail::printable(cell);
  return cells;
}

}  // namespace

void Console::say(std::string_view line) const { write_line(stream_, detail::printable(line)); }

void Console::say(const std::vector<std::string>& lines) const {
  for (const std::string& line : lines) say(line);
}

void Console::say_paragraph(const std::vector<std::string>& lines) const {
  say("");
  say(lines);
}

void Console::say_fields(const std::vector<std::string>& fields) const {
  write_line(stream_, detail::join(printable_cells(fields), "\t"));
}

void Console::say(const Notes& notes) const {
  say(notes.remarks);
  for (const std::string& warning : notes.warnings) detail::warn(warning);
}

std::string to_text(const Json& object) { return object.dump(-1, ' ', false, Json::error_handler_t::replace); }

void print_json(const Json& object) { write_line(stdout, detail::printable(to_text(object))); }

Json json_of(const std::optional<Scores>& scores) {
  if (!scores) return nullptr;
  const auto by_class = [&](double ClassScores::* member) {
    Json list;
    for (const ClassScores& own : scores->by_class) list.push_back(own.*member);
    return list;
  };
  return {{"samples", scores->samples},
          {"loss", scores->loss},
          {"accuracy", scores->accuracy},
          {"confusion", list_or_null(scores->confusion)},
          {"rmse", scores->rmse},
          {"mae", scores->mae},
          {"balanced_accuracy", scores->balanced_accuracy},
          {"f1", scores->f1},
          {"auc", scores->auc},
          {"class_precision", by_class(&ClassScores::precision)},
          {"class_recall", by_class(&ClassScores::recall)},
          {"class_f1", by_class(&ClassScores::f1)},
          {"class_auc", by_class(&ClassScores::auc)}};
}

Json json_of(const Plan& plan) {
  Json sizes = Json::array();
  for (const Plan::Shard& shard : plan.shards) sizes.push_back(shard.samples);
  return {{"grain", to_string(plan.grain)}, {"shards", sizes}, {"settings", plan.settings()}};
}

std::string describe(const Scores& scores) {
  std::string text = fmt::format("loss {:#.4g}", scores.loss);
  if (!std::isnan(scores.accuracy)) text += fmt::format(", accuracy {:.2f}%", 100 * scores.accuracy);
  if (!std::isnan(scores.rmse)) text += fmt::format(", rmse {:.5g}, mae {:.5g}", scores.rmse, scores.mae);
  return text;
}

std::string describe_further(const Scores& scores, detail::Metric metric) {
  using enum detail::Metric;
  const bool is_shown = metric != balanced_accuracy && metric != f1 && metric != auc;
  const double value = detail::value_of(metric, scores);
  return is_shown || std::isnan(value) ? "" : fmt::format(", {} {:.2f}%", to_string(metric), 100 * value);
}

std::string format_seconds(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 1);
  const long whole = std::lround(seconds);
  return whole < 3600 ? fmt::format("{} min {:02} s", whole / 60, whole % 60)
                      : fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::vector<std::string> format_table(std::vector<std::vector<std::string>> rows, std::size_t text_columns) {
  for (auto& row : rows) row = printable_cells(row);
  std::vector<std::size_t> widths(rows.at(0).size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i)
      line +=
          i < text_columns ? fmt::format("{:<{}}  ", row[i], widths[i]) : fmt::format("{:>{}}  ", row[i], widths[i]);
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace yoke::cli
