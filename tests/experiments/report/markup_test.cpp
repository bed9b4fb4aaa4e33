#include "yoke/experiments/report/markup.hpp"

#include <regex>

#include <gmock/gmock.h>

#include "support/browser.hpp"
#include "support/files.hpp"
#include "yoke/experiments/report/charts.hpp"

namespace yoke::detail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(Markup, XmlKeepsTextAsText) {
  EXPECT_EQ(escape_xml("<b a='1'>\"R&D\"\x01é"), "&lt;b a=&#39;1&#39;&gt;&quot;R&amp;D&quot; é");
  EXPECT_EQ(escape_xml("caf\xe9"), "café");
}

TEST(Markup, LatexKeepsTextAsText) {
  EXPECT_EQ(escape_latex("a_b & 5% \\emph{x}\n$#"), R"(a\_b \& 5\% \textbackslash{}emph\{x\} \$\#)");
  EXPECT_EQ(to_latex({{"name", "us"}, {{"[a]", "1"}}}),
            "\\begin{tabular}{lr}\n\\hline\nname & us \\\\\n\\hline\n{[}a] & 1 \\\\\n\\hline\n\\end{tabular}\n");
}

TEST(Markup, CsvQuotesFieldsAndDisarmsFormulas) {
  EXPECT_EQ(to_csv({{"a", "b"}, {{"192,64", "say \"hi\"\n"}}}), "a,b\n\"192,64\",\"say \"\"hi\"\"\n\"\n");
  for (const std::string formula : {"=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "-inf"})
    EXPECT_EQ(escape_csv(formula), "'" + formula);
  EXPECT_EQ(escape_csv("-1.5e3"), "-1.5e3");
  EXPECT_EQ(escape_csv(""), "");
}

TEST(Markup, NumbersKeepThreeDigits) {
  EXPECT_EQ(format_number(0.012345), "0.0123");
  EXPECT_EQ(format_number(9.999), "10.0");
  EXPECT_EQ(format_number(12345.6), "12346");
  EXPECT_EQ(format_number(0), "0");
  EXPECT_EQ(format_number(NAN), "");
}

std::vector<double> bar_lengths(const std::string& svg) {
  const std::regex bar(R"re(width="([0-9.]+)" height="14.00")re");
  std::vector<double> lengths;
  for (std::sregex_iterator match(svg.begin(), svg.end(), bar), end; match != end; ++match)
    lengths.push_back(std::stod((*match)[1]));
  return lengths;
}

TEST(Charts, BarsFollowTheirScale) {
  BarChart chart{.groups = {"a", "b", "c"}, .series = {{.points = {{10}, {100}, {1000}}}}};
  const std::vector<double> linear = bar_lengths(to_svg(chart));
  const auto near = [](double length) { return testing::DoubleNear(length, 0.02); };
  EXPECT_THAT(linear, ElementsAre(near(linear.at(2) / 100), near(linear.at(2) / 10), testing::Gt(300)));
  chart.axis.logarithmic = true;
  const std::vector<double> logarithmic = bar_lengths(to_svg(chart));
  EXPECT_THAT(logarithmic,
              ElementsAre(testing::Gt(0), near((logarithmic.at(0) + logarithmic.at(2)) / 2), testing::Gt(300)));
}

TEST(Charts, ValuesThatCannotBeShownLeaveGaps) {
  for (const bool logarithmic : {false, true}) {
    for (const double value : {0.0, -3.0, 1e-320, 1e308, double{NAN}, double{INFINITY}}) {
      const std::vector<Series> series{{"s", {{value, value, value}}}};
      const Axis axis{.logarithmic = logarithmic};
      for (const std::string& svg :
           {to_svg(BarChart{"", axis, {"g"}, series}), to_svg(LineChart{"", axis, axis, {1}, series})})
        EXPECT_THAT(svg, Not(testing::ContainsRegex("nan|inf"))) << value;
    }
  }
}

TEST(Charts, APageShowsThemInABrowser) {
  const std::string name = "<i>R&D</i> \"ü\"";
  const std::vector<Series> series{{name, {{120, 100, 150}, {340, 330, 400}, {2900, 2500, 3100}}},
                                   {"second", {{80, 75, 90}, {}, {700, 600, 950}}}};
  HtmlPage page(name);
  page.heading(name).notice(name).paragraph(name).code(name).table({{name, "time"}, {{name, "12.5"}}});
  page.figure(to_svg(BarChart{name, {name}, {name, "b", std::string(90, 'c')}, series}), name);
  page.figure(to_svg(LineChart{name, {name, true}, {name, true}, {8, 64, 512}, series}), name);

  const test::TemporaryFolder folder;
  const auto rendered = test::render(folder.write("page.html", page.str()), 1300);
  if (!rendered) GTEST_SKIP() << test::no_browser;
  EXPECT_EQ(rendered->count("svg"), 2);
  EXPECT_EQ(rendered->count("path"), 2 + 5);  // the legend's markers, and the points'
  EXPECT_THAT(rendered->dom, HasSubstr("<td>&lt;i&gt;R&amp;D&lt;/i&gt; \"ü\"</td>"));
  EXPECT_THAT(rendered->dom, Not(HasSubstr("<i>R&amp;D</i> \"ü\"")));
  EXPECT_THAT(rendered->screenshot, testing::StartsWith("\x89PNG"));
}

}  // namespace
}  // namespace yoke::detail
