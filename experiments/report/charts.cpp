#include "yoke/experiments/report/charts.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/core.h>

#include "yoke/experiments/report/markup.hpp"
#include "yoke/experiments/report/svg.hpp"

namespace yoke::detail {
namespace {

using enum Svg::Anchor;

constexpr double width = 760, margin = 12;
constexpr std::string_view ink = "#1c1e21", faint_ink = "#555b66", grid = "#e2e4e8";

/// Maps values to pixels, over a range that ends at round numbers.
class Scale {
 public:
  Scale(const Axis& axis, std::vector<double> values, double first_pixel, double last_pixel)
      : logarithmic_(axis.logarithmic), first_pixel_(first_pixel), last_pixel_(last_pixel) {
    std::erase_if(values, [&](double value) { return !shows(value); });
    const auto [least, most] = std::ranges::minmax(values.empty() ? std::vector{1.0} : values);
    if (logarithmic_) {
      tick_decades(least, most);
    } else if (axis.includes_zero || most - least <= 1e-6 * std::abs(most)) {
      tick_evenly(std::min(least, 0.0), std::max(most, 0.0));
    } else {
      tick_evenly(least, most);
    }
  }

  bool shows(double value) const { return std::abs(value) < 1e150 && (!logarithmic_ || value > 1e-150); }
  const std::vector<double>& ticks() const { return ticks_; }
  /// Where bars begin.
  double base() const { return logarithmic_ ? first_pixel_ : (*this)(0); }

  double operator()(double value) const {
    const double least = ticks_.front(), most = ticks_.back();
    return std::lerp(
        first_pixel_, last_pixel_,
        logarithmic_ ? std::log(value / least) / std::log(most / least) : (value - least) / (most - least));
  }

 private:
  void tick_evenly(double least, double most) {
    if (most - least < 1e-150) most = 1;
    const double rough = (most - least) / 6, decade = std::pow(10, std::floor(std::log10(rough)));
    const double step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    for (int i = std::floor(least / step); i <= std::ceil(most / step); ++i) ticks_.push_back(i * step);
  }

  /// At 1, 2 and 5 times a power of ten, or over a wide range at powers alone. The first is below `least`, so that
  /// its bar has a length.
  void tick_decades(double least, double most) {
    const double decades = std::log10(most / least);
    for (int power = std::floor(std::log10(least)) - 1;; power += 1 + static_cast<int>(decades / 8)) {
      for (const double digit : decades > 2.5 ? std::vector{1.0} : std::vector{1.0, 2.0, 5.0}) {
        const double tick = digit * std::pow(10, power);
        if (tick < least) ticks_.clear();
        ticks_.push_back(tick);
        if (tick >= most) return;
      }
    }
  }

  bool logarithmic_;
  double first_pixel_, last_pixel_;
  std::vector<double> ticks_;
};

std::vector<double> extremes_of(const std::vector<Series>& all) {
  std::vector<double> values;
  for (const Series& series : all) {
    for (const auto& [value, low, high] : series.points) values.insert(values.end(), {value, low, high});
  }
  return values;
}

std::string tick_label(double value) { return fmt::format("{:.7g}", value); }

std::string axis_label(const Axis& axis) { return axis.label + (axis.logarithmic ? " (log scale)" : ""); }

std::string tooltip(const Series& series, std::string_view place, const Measure& point) {
  return fmt::format(
      "{}{}{}: {}{}", series.name, series.name.empty() || place.empty() ? "" : ", ", place, format_number(point.value),
      point.low < point.high ? fmt::format(" ({} to {})", format_number(point.low), format_number(point.high)) : "");
}

void draw_swatch(Svg& svg, std::size_t series, double x, double y, std::string_view tooltip) {
  svg.rectangle(x - 6, y - 6, 12, 12, series_colour(series), tooltip);
}

/// Shapes tell lines apart in print, and when the colours have run out.
void draw_marker(Svg& svg, std::size_t series, double x, double y, std::string_view tooltip) {
  constexpr std::array shapes{"m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", "m-4-4h8v8h-8", "m0-6l5.5 10h-11",
                              "m0-6l6 6l-6 6l-6-6", "m0 6l5.5-10h-11"};
  svg.add(fmt::format(R"(<path d="M{:.2f} {:.2f}{}z" fill="{}"><title>{}</title></path>)", x, y,
                      shapes[series % shapes.size()], series_colour(series), escape_xml(tooltip)));
}

/// Draws the title and the legend, and returns the y below them.
double draw_heading(Svg& svg, const std::string& title, const std::vector<Series>& all,
                    decltype(draw_marker) draw_key) {
  svg.text(margin, 16, Svg::shortened(title, width - 2 * margin, 15), {.size = 14, .bold = true});
  double x = width, y = 20;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].name.empty()) continue;
    const std::string name = Svg::shortened(all[i].name, width - 60);
    const double length = 32 + Svg::text_width(name);
    if (x + length > width) x = margin, y += 20;
    draw_key(svg, i, x + 6, y, all[i].name);
    svg.text(x + 17, y, name, {});
    x += length;
  }
  return y + 20;
}

}  // namespace

std::string to_svg(const BarChart& chart) {
  constexpr double bar = 16, gap = 12, widest_name = 380;
  Svg svg;
  double left = 0;
  for (const std::string& group : chart.groups) left = std::clamp(Svg::text_width(group), left, widest_name);
  left += margin + 8;
  const double right = width - 70, pitch = chart.series.size() * bar + gap;
  const double top = draw_heading(svg, chart.title, chart.series, draw_swatch);
  const double bottom = top + chart.groups.size() * pitch;
  const Scale x(chart.axis, extremes_of(chart.series), left, right);

  for (const double tick : x.ticks()) {
    svg.line(x(tick), top, x(tick), bottom, grid);
    svg.text(x(tick), bottom + 12, tick_label(tick), {.anchor = middle, .colour = faint_ink});
  }
  svg.text((left + right) / 2, bottom + 32, axis_label(chart.axis), {.anchor = middle});

  for (std::size_t group = 0; group < chart.groups.size(); ++group) {
    svg.text(left - 8, top + (group + 0.5) * pitch, Svg::shortened(chart.groups[group], widest_name), {.anchor = end});
    for (std::size_t i = 0; i < chart.series.size(); ++i) {
      const Measure& point = chart.series[i].points.at(group);
      const double y = top + group * pitch + gap / 2 + (i + 0.5) * bar;
      double reach = x.base();
      if (x.shows(point.value)) {
        svg.rectangle(std::min(x.base(), x(point.value)), y - bar / 2 + 1, std::abs(x(point.value) - x.base()), bar - 2,
                      series_colour(i), tooltip(chart.series[i], chart.groups[group], point));
        reach = std::max(reach, x(point.value));
      }
      if (x.shows(point.low) && x.shows(point.high) && point.low < point.high) {
        svg.line(x(point.low), y, x(point.high), y, ink);
        for (const double cap : {point.low, point.high}) svg.line(x(cap), y - 4, x(cap), y + 4, ink);
        reach = std::max(reach, x(point.high));
      }
      svg.text(reach + 5, y, std::isfinite(point.value) ? format_number(point.value) : "no result",
               {.size = 11, .colour = faint_ink});
    }
  }
  svg.line(x.base(), top, x.base(), bottom, ink);
  return svg.str(width, bottom + 46, chart.title);
}

std::string to_svg(const LineChart& chart) {
  Svg svg;
  const double left = 84, right = width - 30;
  const double top = draw_heading(svg, chart.title, chart.series, draw_marker) + (chart.mark.empty() ? 0 : 10);
  const double bottom = top + 300;
  const bool is_crowded = chart.x.size() > 60;  // for a tick and a marker at each value
  const Scale x(chart.x_axis, chart.x, left, right), y(chart.y_axis, extremes_of(chart.series), bottom, top);

  for (const double tick : y.ticks()) {
    svg.line(left, y(tick), right, y(tick), grid);
    svg.text(left - 8, y(tick), tick_label(tick), {.anchor = end, .colour = faint_ink});
  }
  double free_from = 0;  // the x axis is labelled at the values that were measured, as far as they fit
  for (const double tick : is_crowded ? x.ticks() : chart.x) {
    if (!x.shows(tick)) continue;
    svg.line(x(tick), bottom, x(tick), bottom + 4, ink);
    const double half = Svg::text_width(tick_label(tick)) / 2 + 3;
    if (x(tick) - half < free_from) continue;
    svg.text(x(tick), bottom + 14, tick_label(tick), {.anchor = middle, .colour = faint_ink});
    free_from = x(tick) + half;
  }
  svg.line(left, bottom, right, bottom, ink);
  if (x.shows(chart.marked_x)) {
    svg.line(x(chart.marked_x), top, x(chart.marked_x), bottom, faint_ink);
    svg.text(x(chart.marked_x), top - 7, chart.mark, {.anchor = middle, .size = 11, .colour = faint_ink});
  }
  svg.text((left + right) / 2, bottom + 34, axis_label(chart.x_axis), {.anchor = middle});
  svg.text(margin + 4, (top + bottom) / 2, axis_label(chart.y_axis), {.anchor = middle, .upwards = true});

  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    const std::vector<Measure>& points = chart.series[i].points;
    const auto is_shown = [&](std::size_t at) { return x.shows(chart.x[at]) && y.shows(points.at(at).value); };
    std::optional<std::size_t> last;
    for (std::size_t at = 0; at < chart.x.size(); ++at) {
      if (!is_shown(at)) continue;
      const auto [value, low, high] = points[at];
      const double here = x(chart.x[at]);
      if (last && (*last + 1 == at || chart.bridges_gaps))
        svg.line(x(chart.x[*last]), y(points[*last].value), here, y(value), series_colour(i), 2);
      last = at;
      if (y.shows(low) && y.shows(high) && low < high) {
        svg.line(here, y(low), here, y(high), series_colour(i));
        for (const double cap : {low, high}) svg.line(here - 5, y(cap), here + 5, y(cap), series_colour(i));
      }
      if (is_crowded && at + 1 < chart.x.size() && is_shown(at + 1)) continue;
      draw_marker(svg, i, here, y(value), tooltip(chart.series[i], tick_label(chart.x[at]), points[at]));
    }
  }
  return svg.str(width, bottom + 48, chart.title);
}

}  // namespace yoke::detail
