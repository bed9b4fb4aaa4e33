#include "yoke/experiments/report/svg.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

#include "yoke/experiments/report/markup.hpp"

namespace yoke::detail {
namespace {

constexpr double letter_width = 0.6, wide_letter_width = 0.8;  // of the font's size

bool is_wide(char letter) {
  return (letter >= 'A' && letter <= 'Z') || letter == '=' || letter == 'm' || letter == 'w';
}

/// Where each character of UTF-8 text begins.
std::vector<std::size_t> letter_starts(std::string_view text) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  return starts;
}

}  // namespace

std::string_view series_colour(std::size_t index) {
  constexpr std::array colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000"};
  return colours[index % colours.size()];
}

double Svg::text_width(std::string_view text, double size) {
  const auto wide = std::ranges::count_if(text, is_wide);
  return size * (wide * wide_letter_width + (std::ssize(letter_starts(text)) - wide) * letter_width);
}

std::string Svg::shortened(std::string_view text, double width, double size) {
  if (text_width(text, size) <= width) return std::string(text);
  const std::vector<std::size_t> starts = letter_starts(text);
  const auto half = static_cast<long>((starts.size() * width / text_width(text, size) - 1) / 2);
  if (half < 1) return "";
  return fmt::format("{}…{}", text.substr(0, starts[half]), text.substr(starts[starts.size() - half]));
}

void Svg::rectangle(double x, double y, double width, double height, std::string_view fill, std::string_view tooltip) {
  add(fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}"{})", x, y, width, height,
                  fill, tooltip.empty() ? "/>" : "><title>" + escape_xml(tooltip) + "</title></rect>"));
}

void Svg::line(double x1, double y1, double x2, double y2, std::string_view colour, double thickness) {
  add(fmt::format(R"(<line x1="{:.2f}" y1="{:.2f}" x2="{:.2f}" y2="{:.2f}" stroke="{}" stroke-width="{}"/>)", x1, y1,
                  x2, y2, colour, thickness));
}

void Svg::text(double x, double y, std::string_view text, const TextStyle& style) {
  constexpr std::array anchors{"start", "middle", "end"};
  add(fmt::format(R"(<text x="{:.2f}" y="{:.2f}" font-size="{}" text-anchor="{}" fill="{}"{}{}>{}</text>)", x,
                  y + 0.35 * style.size, style.size, anchors.at(static_cast<std::size_t>(style.anchor)), style.colour,
                  style.bold ? R"( font-weight="bold")" : "",
                  style.upwards ? fmt::format(" transform=\"rotate(-90 {:.2f} {:.2f})\"", x, y) : "",
                  escape_xml(text)));
}

std::string Svg::str(double width, double height, std::string_view title) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" )"
      R"(font-family="Helvetica, Arial, sans-serif" role="img" aria-label="{2}">)"
      "\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{3}</svg>\n",
      width, height, escape_xml(title), body_);
}

}  // namespace yoke::detail
