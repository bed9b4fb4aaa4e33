#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/data/summary.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::cli {
namespace {

using namespace detail;

void run(Arguments arguments) {
  const Console console(arguments.json);
  const std::string preview = arguments.take("preview").value_or("");
  arguments.flags["data"] = arguments.operands[0];
  const DataSummary summary = summarize(parse_flags(arguments.flags).source, preview);
  console.say(summary.notes);
  if (!preview.empty()) console.say("drew " + preview);
  if (arguments.json) {
    return print_json({{"format", summary.format},
                       {"samples", summary.samples},
                       {"shape", std::vector(summary.shape.begin(), summary.shape.end())},
                       {"classes", list_or_null(summary.classes)},
                       {"class_counts", list_or_null(summary.class_counts)},
                       {"mean", summary.mean}});
  }
  console.say(format_table({{"format", summary.format},
                            {"samples", std::to_string(summary.samples)},
                            {"shape", to_string(summary.shape)},
                            {"mean", fmt::format("{:.6g}", summary.mean)},
                            {"classes", summary.classes.empty() ? "none" : std::to_string(summary.classes.size())}},
                           2));
  if (summary.classes.empty()) return;
  std::vector<std::vector<std::string>> rows{{"class", "samples"}};
  for (std::size_t k = 0; k < summary.classes.size(); ++k)
    rows.push_back({summary.classes[k], std::to_string(summary.class_counts[k])});
  console.say_paragraph(format_table(rows));
}

}  // namespace

Command data_command() {
  OptionGroup data = data_options();
  std::erase_if(data.options, [](const Option& option) { return option.name == "data" || option.name == "stream"; });
  return {"data",
          "Show what Yoke reads from a file or folder",
          {{"PATH", "", "an image folder, CSV, npy, npz, IDX or CIFAR files"}},
          {{"Options", {output_option("preview", "FILE.png", "draw a grid of samples with their labels")}}, data},
          R"(  yoke data photos/ --preview grid.png
  yoke data table.csv --label-column species --ignore-columns name
  yoke data /usr/share/datasets/fashion-mnist --split test --json)",
          run};
}

}  // namespace yoke::cli
