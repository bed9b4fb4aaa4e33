#include "yoke/experiments/explain/network_diagram.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <fmt/core.h>

#include "yoke/experiments/report/svg.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::detail {
namespace {

constexpr std::array passes{"forward", "backward", "update"};
constexpr double name_width = 240, shape_width = 130, cell_width = 150, cell_gap = 10, cell_height = 20;
constexpr double rows_top = 84, row_pitch = 28, indent = 14;
constexpr double cells_left = name_width + shape_width,
                 diagram_width = cells_left + passes.size() * (cell_width + cell_gap);

/// Real cores are interchangeable, so they are one device.
std::string device_of(const Placement& placement, const Placement::Row& row) {
  return !placement.emulated && row.device == Device::cpu ? "cpu" : row.worker;
}

/// The place of each layer in the diagram.
using Order = std::map<std::string, int>;

/// Whether a call such as "3.forward relu", or "2-4.forward conv_relu_pool" for fused layers, does this layer's pass.
bool does(const std::string& call, const std::string& path, const std::string& pass, const Order& order) {
  const std::string label = call.substr(0, call.find(' '));
  const std::string suffix = '.' + pass;
  if (label == path + suffix || (label == path && pass != "update")) return true;
  const std::size_t dash = label.rfind('-');
  if (dash == std::string::npos || !label.ends_with(suffix) || !order.contains(path)) return false;
  const std::string parent = label.substr(0, label.rfind('.', dash) + 1);
  const auto first = order.find(label.substr(0, dash)),
             last = order.find(parent + label.substr(dash + 1, label.size() - suffix.size() - dash - 1));
  return first != order.end() && last != order.end() && first->second <= order.at(path) &&
         order.at(path) <= last->second;
}

class Diagram {
 public:
  Diagram(const Placement& placement, Order order, std::string_view title)
      : placement_(placement), order_(std::move(order)), title_(title) {
    svg_.text(8, 16, title_ + (placement.emulated ? " (emulated)" : ""), {.size = 14, .bold = true});
    for (const Placement::Row& row : placement.rows) devices_.insert(device_of(placement, row));
    double x = 8;
    for (const std::string& device : devices_) {
      svg_.rectangle(x, 36, 12, 12, colour_of(device));
      svg_.text(x + 16, 42, device, {});
      x += Svg::text_width(device) + 32;
    }
    svg_.text(name_width, rows_top - 16, "output", {.bold = true});
    for (std::size_t pass = 0; pass < passes.size(); ++pass)
      svg_.text(left_of(pass) + cell_width / 2, rows_top - 16, passes.at(pass),
                {.anchor = Svg::Anchor::middle, .bold = true});
  }

  void add_layer(const std::string& path, std::string_view type, const std::string& output) {
    const double x = 8 + indent * std::ranges::count(path, '.') / 2, box = name_width - 16 - x;
    if (y_ > rows_top) svg_.line(name_width / 2, y_ - row_pitch + cell_height, name_width / 2, y_, "#65676b", 1.5);
    svg_.rectangle(x, y_, box, cell_height, "#eceef1");
    const std::string name = path == type ? path : fmt::format("{} {}", path, type);
    svg_.text(x + 6, y_ + cell_height / 2, Svg::shortened(name, box - 8), {});
    svg_.text(name_width, y_ + cell_height / 2, Svg::shortened(output, shape_width), {});
    for (std::size_t pass = 0; pass < passes.size(); ++pass) add_cell(path, pass);
    y_ += row_pitch;
  }

  std::string str() const { return svg_.str(diagram_width, y_ + 4, title_); }

 private:
  static double left_of(std::size_t pass) { return cells_left + pass * (cell_width + cell_gap); }

  std::string_view colour_of(const std::string& device) const {
    // The first colour is the CPU's, also where only GPUs ran.
    const bool has_cpu = placement_.tasks_on(Device::cpu) > 0;
    return series_colour(std::distance(devices_.begin(), devices_.find(device)) + (has_cpu ? 0 : 1));
  }

  void add_cell(const std::string& path, std::size_t pass) {
    std::map<std::string, double> tasks;
    double total = 0;
    for (const Placement::Row& row : placement_.rows) {
      if (std::ranges::none_of(row.calls, [&](const auto& call) { return does(call, path, passes.at(pass), order_); }))
        continue;
      tasks[device_of(placement_, row)] += row.tasks;
      total += row.tasks;
    }
    double x = left_of(pass);
    for (const auto& [device, count] : tasks) {
      const double length = cell_width * count / total;
      svg_.rectangle(x, y_, length, cell_height, colour_of(device),
                     fmt::format("{}.{}: {:.0f}% on {}", path, passes.at(pass), 100 * count / total, device));
      const bool is_dark = colour_of(device) == series_colour(0);
      if (length > Svg::text_width(device, 11)) {
        svg_.text(x + length / 2, y_ + cell_height / 2, device,
                  {.anchor = Svg::Anchor::middle, .size = 11, .colour = is_dark ? "#fff" : "#000"});
      }
      x += length;
    }
  }

  const Placement& placement_;
  Order order_;
  std::string title_;
  std::set<std::string> devices_;
  Svg svg_;
  double y_ = rows_top;
};

}  // namespace

std::string network_svg(const Architecture& architecture, const Placement& placement, std::string_view title) {
  const Outline outline(architecture);
  Order order;
  for (const Outline::Entry& layer : outline.layers) order.emplace(layer.path, order.size());
  Diagram diagram(placement, std::move(order), title);
  diagram.add_layer("batch", "batch", to_string(architecture.sample()));
  for (const auto& [path, type, output] : outline.layers) diagram.add_layer(path, type, to_string(output));
  diagram.add_layer("loss", "loss", "");
  return diagram.str();
}

}  // namespace yoke::detail
