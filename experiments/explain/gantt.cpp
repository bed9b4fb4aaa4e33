#include "yoke/experiments/explain/gantt.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "yoke/experiments/report/svg.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr double width = 900, left = 110, right = 24, top = 62, row_height = 28, bar_height = 20;

/// The position of each in the legend, which also picks its colour.
enum Activity { forward, backward, update, other, transfer, data_wait };
constexpr std::array legend{"forward", "backward", "update", "fused or other", "transfer", "wait for data"};

/// None is in the legend, so that no stripe is taken for an activity.
constexpr std::array shard_colours{"#000000", "#9e9e9e", "#6a1b9a", "#8c510a", "#b2182b", "#0d2c6b", "#9ccc3c"};

struct Bar {
  std::string name;
  Activity activity;
  double start, end;
  int shard = -1;
};

struct Row {
  std::string name;
  std::vector<Bar> bars;
  int worker = -1;
};

Activity activity_of(Phase phase) {
  return phase == Phase::forward    ? forward
         : phase == Phase::backward ? backward
         : phase == Phase::update   ? update
                                    : other;
}

std::vector<Row> rows_of(const Timeline& timeline) {
  std::vector<Row> rows;
  std::map<unsigned, std::string> memories{{0, "host"}};
  for (const Worker& worker : timeline.workers) {
    rows.push_back({worker.name, {}, static_cast<int>(rows.size())});
    if (timeline.emulated || worker.device == Device::cuda) memories[worker.memory_node] = worker.name;
  }
  const bool has_shards = std::ranges::any_of(timeline.tasks, [](const TaskEvent& task) { return task.shard > 0; });
  for (const TaskEvent& task : timeline.tasks) {
    std::vector<Bar>& bars = rows.at(task.worker).bars;
    if (task.bytes > 0) {
      const double since = std::max(task.taken, bars.empty() ? task.taken : bars.back().end);
      bars.push_back({"wait for " + format_bytes(task.bytes), data_wait, std::min(since, task.start), task.start});
    }
    const int shard = has_shards ? task.shard : -1;
    const std::string name = shard < 0 ? task.name : fmt::format("{} #{}", task.name, shard);
    bars.push_back({task.steps > 1 ? fmt::format("{} × {}", task.steps, name) : name, activity_of(task.phase),
                    task.start, task.end, shard});
  }
  std::erase_if(rows,
                [&](const Row& row) { return row.bars.empty() && timeline.workers[row.worker].memory_node == 0; });
  for (const TransferEvent& copy : timeline.transfers) {
    const std::string name = memories[copy.from] + " → " + memories[copy.to];
    auto row = std::ranges::find(rows, name, &Row::name);
    if (row == rows.end()) row = rows.insert(row, {name});
    row->bars.push_back(
        {format_bytes(copy.bytes) + (copy.end_is_predicted ? ", time predicted" : ""), transfer, copy.start, copy.end});
  }
  return rows;
}

/// Each task with the last to end of those that it waited for, if that ran on another worker.
std::vector<std::pair<const TaskEvent*, const TaskEvent*>> handovers(const Timeline& timeline) {
  std::vector<const TaskEvent*> by_end;
  by_end.reserve(timeline.tasks.size());
  for (const TaskEvent& task : timeline.tasks) by_end.push_back(&task);
  std::ranges::stable_sort(by_end, {}, &TaskEvent::end);
  std::map<std::pair<std::uint64_t, std::size_t>, const TaskEvent*> latest_run;
  std::vector<std::pair<const TaskEvent*, const TaskEvent*>> found;
  for (const TaskEvent* task : by_end) {
    const TaskEvent* last = nullptr;
    for (const std::size_t position : task->awaited) {
      const TaskEvent* other = latest_run[{task->program, position}];
      if (other && (!last || other->end > last->end)) last = other;
    }
    if (last && last->worker != task->worker) found.emplace_back(last, task);
    latest_run[{task->program, task->position}] = task;
  }
  return found;
}

/// 1, 2 or 5 times a power of ten, for at most ten ticks.
double tick_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 10)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 10 >= span) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string gantt_svg(const Timeline& timeline, std::string_view title) {
  const std::vector<Row> rows = rows_of(timeline);
  double first = INFINITY, span = 1;
  for (const Row& row : rows) {
    for (const Bar& bar : row.bars) first = std::min(first, bar.start);
  }
  for (const Row& row : rows) {
    for (const Bar& bar : row.bars) span = std::max(span, bar.end - first);
  }
  const double scale = (width - left - right) / span, bottom = top + row_height * rows.size();

  Svg svg;
  svg.text(8, 16, Svg::shortened(fmt::format("{}{}", title, timeline.emulated ? " (emulated)" : ""), width - 16, 15),
           {.size = 14, .bold = true});
  double x = left;
  for (std::size_t activity = 0; activity < legend.size(); ++activity) {
    svg.rectangle(x, 36, 12, 12, series_colour(activity));
    svg.text(x + 16, 42, legend.at(activity), {});
    x += Svg::text_width(legend.at(activity)) + 30;
  }

  const double step = tick_step(span), unit = span > 5000 ? 1000 : 1;
  for (int tick = 0; tick * step <= span; ++tick) {
    x = left + tick * step * scale;
    svg.line(x, top, x, bottom + 4, "#dcdfe3");
    svg.text(x, bottom + 14, fmt::format("{:g}", tick * step / unit), {.anchor = Svg::Anchor::middle, .size = 11});
  }
  svg.text((left + width) / 2, bottom + 32, unit > 1 ? "milliseconds" : "microseconds",
           {.anchor = Svg::Anchor::middle});

  double y = top + row_height / 2;
  for (const Row& row : rows) {
    svg.text(left - 8, y, Svg::shortened(row.name, left - 10), {.anchor = Svg::Anchor::end});
    for (const Bar& bar : row.bars) {
      // Neighbours of one colour stay apart. A sliver is widened to stay visible, and paled so as not to look busier.
      const double exact = (bar.end - bar.start) * scale, length = std::max(exact - 0.5, 0.6);
      const std::string alpha =
          exact < length ? fmt::format("{:02x}", std::lround(255 * std::max(exact / length, 0.2))) : "";
      x = left + (bar.start - first) * scale;
      svg.rectangle(x, y - bar_height / 2, length, bar_height, std::string(series_colour(bar.activity)) + alpha,
                    fmt::format("{}: {:.1f} µs", bar.name, bar.end - bar.start));
      if (bar.shard >= 0)
        svg.rectangle(x, y + bar_height / 2 + 1, length, 3, shard_colours.at(bar.shard % shard_colours.size()));
      if (Svg::text_width(bar.name, 10) > length) continue;
      svg.text(x + length / 2, y, bar.name,
               {.anchor = Svg::Anchor::middle, .size = 10, .colour = bar.activity == forward ? "#fff" : "#000"});
    }
    y += row_height;
  }
  const auto x_of = [&](double time) { return left + (time - first) * scale; };
  const auto y_of = [&](const TaskEvent* task) {
    return top + row_height * (std::ranges::find(rows, task->worker, &Row::worker) - rows.begin() + 0.5);
  };
  for (const auto& [from, to] : handovers(timeline))
    svg.line(x_of(from->end), y_of(from), x_of(to->start), y_of(to), "#1c1e2180", 0.6);
  return svg.str(width, bottom + 44, title);
}

}  // namespace yoke::detail
