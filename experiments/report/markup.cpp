#include "yoke/experiments/report/markup.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr auto style = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 980px; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; } h2 { font-size: 1.2rem; margin-top: 2.2rem; }
aside { background: #fdf5e1; border-left: 4px solid #e69f00; padding: .6rem 1rem; margin: 1rem 0; }
pre { background: #f4f5f7; padding: .6rem 1rem; white-space: pre-wrap; }
.wide { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; text-align: left; vertical-align: top; border-bottom: 1px solid #e2e4e8; }
th { border-bottom: 2px solid #1c1e21; vertical-align: bottom; }
.number { text-align: right; } td.number { white-space: nowrap; }
figure { margin: 1.5rem 0; } figure svg { max-width: 100%; height: auto; }
figcaption { color: #555b66; font-size: .87rem; }
)";

/// Control characters, which neither XML nor TeX accepts, become spaces unless `replacements` has them.
std::string replaced(std::string_view text, const std::map<char, std::string_view>& replacements) {
  std::string result;
  for (const char letter : io::as_utf8(text)) {
    if (const auto found = replacements.find(letter); found != replacements.end()) {
      result += found->second;
    } else {
      result += (letter >= 0 && letter < ' ') || letter == '\x7f' ? ' ' : letter;
    }
  }
  return result;
}

std::string joined(std::vector<std::string> cells, std::string (*escape)(std::string_view), std::string_view between) {
  for (std::string& cell : cells) cell = escape(cell);
  return join(cells, between);
}

}  // namespace

std::string escape_xml(std::string_view text) {
  static const std::map<char, std::string_view> entities{{'&', "&amp;"},  {'<', "&lt;"},   {'>', "&gt;"},
                                                         {'"', "&quot;"}, {'\'', "&#39;"}, {'\n', "\n"}};
  return replaced(text, entities);
}

std::string escape_latex(std::string_view text) {
  // A row that began with a bare '[' or '*' would be an argument of the line break before it, and "--" is a dash.
  static const std::map<char, std::string_view> commands{{'&', "\\&"},
                                                         {'%', "\\%"},
                                                         {'$', "\\$"},
                                                         {'#', "\\#"},
                                                         {'_', "\\_"},
                                                         {'{', "\\{"},
                                                         {'}', "\\}"},
                                                         {'[', "{[}"},
                                                         {'*', "{*}"},
                                                         {'-', "-{}"},
                                                         {'`', "{`}"},
                                                         {'|', "\\textbar{}"},
                                                         {'<', "\\textless{}"},
                                                         {'>', "\\textgreater{}"},
                                                         {'~', "\\textasciitilde{}"},
                                                         {'^', "\\textasciicircum{}"},
                                                         {'\\', "\\textbackslash{}"}};
  return replaced(text, commands);
}

std::string format_number(double value) {
  if (!std::isfinite(value)) return "";
  const double size = std::abs(value);
  if (size < 1e-4 || size >= 1e12) return fmt::format("{:.3g}", value);
  return fmt::format("{:.{}f}", value, std::max(0, 2 - static_cast<int>(std::floor(std::log10(size * 1.0005)))));
}

std::string to_csv(const TextTable& table) {
  std::string csv = joined(table.heading, escape_csv, ",") + '\n';
  for (const auto& row : table.rows) csv += joined(row, escape_csv, ",") + '\n';
  return csv;
}

std::string to_latex(const TextTable& table) {
  std::string alignment(table.text_columns, 'l');
  alignment.resize(table.heading.size(), 'r');
  std::string latex = fmt::format("\\begin{{tabular}}{{{}}}\n\\hline\n{} \\\\\n\\hline\n", alignment,
                                  joined(table.heading, escape_latex, " & "));
  for (const auto& row : table.rows) latex += joined(row, escape_latex, " & ") + " \\\\\n";
  return latex + "\\hline\n\\end{tabular}\n";
}

HtmlPage::HtmlPage(std::string_view title)
    : html_(fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
)",
                        escape_xml(title), style)) {}

HtmlPage& HtmlPage::element(std::string_view tag, std::string_view text) {
  html_ += fmt::format("<{0}>{1}</{0}>\n", tag, escape_xml(text));
  return *this;
}

HtmlPage& HtmlPage::table(const TextTable& table) {
  const auto add_row = [&](const std::vector<std::string>& cells, std::string_view tag) {
    html_ += "<tr>";
    for (std::size_t i = 0; i < cells.size(); ++i) {
      html_ += fmt::format("<{0}{1}>{2}</{0}>", tag, i < table.text_columns ? "" : " class=\"number\"",
                           escape_xml(cells[i]));
    }
    html_ += "</tr>\n";
  };
  html_ += "<div class=\"wide\"><table>\n";
  if (!table.heading.empty()) add_row(table.heading, "th");
  for (const auto& row : table.rows) add_row(row, "td");
  html_ += "</table></div>\n";
  return *this;
}

HtmlPage& HtmlPage::figure(std::string_view svg, std::string_view caption) {
  html_ += fmt::format("<figure>\n{}<figcaption>{}</figcaption>\n</figure>\n", svg, escape_xml(caption));
  return *this;
}

}  // namespace yoke::detail
