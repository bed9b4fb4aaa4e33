#include "yoke/experiments/report/training_report.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "yoke/experiments/explain/verdict.hpp"
#include "yoke/experiments/report/charts.hpp"
#include "yoke/experiments/report/svg.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t most_drawn_classes = 40;

std::string name_of(const std::vector<std::string>& classes, std::size_t count, std::size_t k) {
  return classes.size() == count ? classes[k] : std::to_string(k);
}

void add_curves(HtmlPage& page, const TrainingReport& report) {
  const std::vector<EpochReport>& epochs = report.epochs;
  LineChart loss{"Loss", {.label = "epoch", .includes_zero = false}, {.label = "loss", .includes_zero = false}};
  for (const EpochReport& epoch : epochs) loss.x.push_back(epoch.result.epoch + 1);
  if (report.choice && report.choice->best.epoch >= epochs[0].result.epoch)
    loss.marked_x = report.choice->best.epoch + 1, loss.mark = "best";
  LineChart shares = loss;
  shares.title = "Scores", shares.y_axis.label = "percent";
  const auto add = [&](LineChart& chart, const std::string& name, const auto& value_of) {
    Series series{name};
    for (const EpochReport& epoch : epochs)
      series.points.push_back(
          {value_of(epoch.result, epoch.validation.value_or(Scores())) * (&chart == &shares ? 100 : 1)});
    if (!std::isnan(series.points[0].value)) chart.series.push_back(std::move(series));
  };
  add(loss, "training", [](const EpochResult& result, const Scores&) { return result.loss; });
  add(loss, "validation", [](const EpochResult&, const Scores& held) { return held.loss; });
  add(shares, "training accuracy", [](const EpochResult& result, const Scores&) { return result.accuracy; });
  add(shares, "validation accuracy", [](const EpochResult&, const Scores& held) { return held.accuracy; });
  add(shares, "validation F1", [](const EpochResult&, const Scores& held) { return held.f1; });
  add(shares, "validation AUC", [](const EpochResult&, const Scores& held) { return held.auc; });
  page.heading("Curves");
  if (const int earlier = epochs[0].result.epoch; earlier > 0)
    page.paragraph(fmt::format("This run was resumed, so the curves start after epoch {}.", earlier));
  page.figure(to_svg(loss), "The training loss is a running mean, with dropout, augmentation and any class weights.");
  if (shares.series.empty()) return;
  const bool has_classes = !std::isnan(epochs[0].validation.value_or(Scores()).f1);
  page.figure(to_svg(shares), std::string("The training accuracy is a running mean too.") +
                                  (has_classes ? " F1 and AUC are means over the classes." : ""));
}

std::string confusion_svg(const Scores& scores, const std::vector<std::string>& classes) {
  constexpr double widest_name = 160, title_room = 30, size = 11;
  const std::size_t count = scores.confusion.size();
  double margin = 0;
  for (std::size_t k = 0; k < count; ++k)
    margin = std::clamp(Svg::text_width(name_of(classes, count, k)), margin, widest_name);
  margin += title_room;
  Index largest = 0;
  for (const std::vector<Index>& row : scores.confusion) largest = std::max(largest, std::ranges::max(row));
  const double cell = std::max(count > 12 ? 22.0 : 40.0, Svg::text_width(std::to_string(largest), size) + 6);
  const auto place = [&](std::size_t k) { return margin + cell * static_cast<double>(k); };
  Svg svg;
  const double centre = (place(0) + place(count)) / 2;
  svg.text(centre, 8, "predicted", {.anchor = Svg::Anchor::middle, .bold = true});
  svg.text(8, centre, "true", {.anchor = Svg::Anchor::middle, .bold = true, .upwards = true});
  for (std::size_t truth = 0; truth < count; ++truth) {
    const std::string name = Svg::shortened(name_of(classes, count, truth), widest_name);
    svg.text(margin - 6, place(truth) + cell / 2, name, {.anchor = Svg::Anchor::end});
    svg.text(place(truth) + cell / 2, margin - 6, name, {.upwards = true});
    for (std::size_t answer = 0; answer < count; ++answer) {
      const Index samples = scores.confusion[truth][answer];
      const double share =
          static_cast<double>(samples) / static_cast<double>(std::max<Index>(scores.by_class[truth].samples, 1));
      svg.rectangle(place(answer), place(truth), cell - 1, cell - 1,
                    fmt::format("hsl(205,80%,{:.0f}%)", 96 - 62 * share));
      if (samples == 0) continue;
      svg.text(place(answer) + cell / 2, place(truth) + cell / 2, std::to_string(samples),
               {.anchor = Svg::Anchor::middle, .size = size, .colour = share > 0.85 ? "#ffffff" : "#1c1e21"});
    }
  }
  return svg.str(place(count) + 10, place(count) + 10, "Confusion matrix");
}

void add_scores(HtmlPage& page, const std::string& title, const Scores& scores,
                const std::vector<std::string>& classes) {
  TextTable table{{"samples", "loss"}, {{std::to_string(scores.samples), format_number(scores.loss)}}, 0};
  for (const auto& [name, text] : {std::pair("accuracy", format_percent(scores.accuracy)),
                                   {"balanced accuracy", format_percent(scores.balanced_accuracy)},
                                   {"F1", format_percent(scores.f1)},
                                   {"AUC", format_percent(scores.auc)},
                                   {"RMSE", format_number(scores.rmse)},
                                   {"MAE", format_number(scores.mae)}}) {
    if (!text.empty()) table.heading.emplace_back(name), table.rows[0].push_back(text);
  }
  page.heading(title).table(table);
  if (!scores.confusion.empty() && scores.confusion.size() <= most_drawn_classes)
    page.figure(confusion_svg(scores, classes),
                "Counts of samples. The darker a cell, the larger its share of the row.");
  if (!scores.by_class.empty()) page.table(class_table(scores, classes));
}

void add_placement(HtmlPage& page, const TrainingReport& report) {
  BarChart chart;
  chart.title = "Time in tasks", chart.axis.label = "percent of the training's time";
  chart.series.emplace_back();
  TextTable table{{"worker", "hardware", "tasks", "time", "moved"}, {}, 2};
  for (const Worker& worker : report.workers) {
    Placement::Row all{};
    for (const Placement::Row& row : report.placement.rows) {
      if (row.worker == worker.name)
        all.tasks += row.tasks, all.seconds += row.seconds, all.bytes_moved += row.bytes_moved;
    }
    chart.groups.push_back(worker.name);
    chart.series[0].points.push_back({100 * all.seconds / report.train_seconds});
    table.rows.push_back({worker.name, worker.hardware, std::to_string(all.tasks), format_time(all.seconds * 1e6),
                          format_bytes(all.bytes_moved)});
  }
  page.heading("What ran where").code(report.plan.settings());
  page.figure(to_svg(chart), fmt::format("{} steps took {}{}.", report.steps, format_time(report.train_seconds * 1e6),
                                         report.placement.emulated ? " on emulated devices" : ""));
  page.table(table);
}

}  // namespace

std::string format_percent(double share) { return std::isnan(share) ? "" : fmt::format("{:.2f}%", 100 * share); }

TextTable class_table(const Scores& scores, const std::vector<std::string>& classes) {
  const bool has_auc = !std::isnan(scores.auc);
  TextTable table{{"class", "samples", "precision", "recall", "F1"}};
  if (has_auc) table.heading.emplace_back("AUC");
  for (const auto& [samples, precision, recall, f1, auc] : scores.by_class) {
    table.rows.push_back({name_of(classes, scores.by_class.size(), table.rows.size()), std::to_string(samples),
                          format_percent(precision), format_percent(recall), format_percent(f1)});
    if (has_auc) table.rows.back().push_back(format_percent(auc));
  }
  return table;
}

std::string describe(const TrainingReport::Choice& choice) {
  return fmt::format("{}epoch {} had the best validation {}, {:#.4g}; the weights are {}",
                     choice.ended_early ? "ended early: " : "", choice.best.epoch + 1, choice.metric, choice.best.value,
                     choice.keeps_best ? "that epoch's" : "the last epoch's");
}

std::string to_html(const TrainingReport& report, std::string_view model_name) {
  HtmlPage page(fmt::format("Training {}", model_name));
  if (report.stopped) page.notice("The training was interrupted.");
  if (report.choice) {
    std::string sentence = describe(*report.choice) + ".";
    sentence[0] = static_cast<char>(std::toupper(sentence[0]));
    page.paragraph(sentence);
  }
  if (report.epochs.empty()) page.paragraph("This run finished no epoch.");
  if (!report.epochs.empty()) {
    add_curves(page, report);
    const int kept =
        report.choice && report.choice->keeps_best ? report.choice->best.epoch : report.epochs.back().result.epoch;
    for (const auto& [result, validation] : report.epochs) {
      if (result.epoch == kept && validation)
        add_scores(page, fmt::format("Validation after epoch {}", kept + 1), *validation, report.classes);
    }
  }
  if (report.test) add_scores(page, "Test", *report.test, report.classes);
  if (report.steps > 0) add_placement(page, report);
  return page.str();
}

}  // namespace yoke::detail
