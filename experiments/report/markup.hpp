#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "yoke/data/formats/csv_field.hpp"

namespace yoke::detail {

// Each of these keeps any text as text, and gives UTF-8.

/// For the content or a quoted attribute of HTML or SVG.
std::string escape_xml(std::string_view text);
/// For a LaTeX paragraph or table cell, with no package.
std::string escape_latex(std::string_view text);

/// Three significant digits or all the whole ones, such as "0.0123" or "12346". Empty unless finite.
std::string format_number(double value);

/// Cells of plain text.
struct TextTable {
  std::vector<std::string> heading;
  std::vector<std::vector<std::string>> rows;
  std::size_t text_columns = 1;  ///< these are aligned left, and the rest right
};

std::string to_csv(const TextTable& table);
/// A `tabular` environment.
std::string to_latex(const TextTable& table);

/// A page in one file, which loads nothing and runs no script. Every argument but `svg` is plain text.
class HtmlPage {
 public:
  explicit HtmlPage(std::string_view title);

  HtmlPage& heading(std::string_view text) { return element("h2", text); }
  HtmlPage& paragraph(std::string_view text) { return element("p", text); }
  /// A paragraph that stands out, for a verdict or a caveat.
  HtmlPage& notice(std::string_view text) { return element("aside", text); }
  HtmlPage& code(std::string_view text) { return element("pre", text); }
  HtmlPage& table(const TextTable& table);
  HtmlPage& figure(std::string_view svg, std::string_view caption);

  std::string str() const { return html_ + "</body>\n</html>\n"; }

 private:
  HtmlPage& element(std::string_view tag, std::string_view text);

  std::string html_;
};

}  // namespace yoke::detail
