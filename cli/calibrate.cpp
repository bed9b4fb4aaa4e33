#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/experiments/simulate/describe_machine.hpp"
#include "yoke/runtime/support/output_claim.hpp"

namespace yoke::cli {
namespace {

Json timed_json_of(const Plan& plan) {
  Json result = json_of(plan);
  result["step_us"] = plan.expected_step_us;
  result["measured"] = plan.was_measured;
  return result;
}

void run(Arguments arguments) {
  CalibrationJob job{
      .model_file = arguments.operands[0], .plan = take_plan(arguments), .reset = arguments.take("reset").has_value()};
  const auto machine_file = arguments.take("machine-out");
  job.flags = arguments.flags;
  if (machine_file) {
    detail::io::prepare_to_write(*machine_file);
    detail::allow_reading(*machine_file);
    std::optional<detail::DescribedMachine> earlier;
    if (std::filesystem::is_regular_file(*machine_file) && !std::filesystem::is_empty(*machine_file))
      earlier = detail::read_machine_file(*machine_file);
    detail::io::write_file(*machine_file, {to_json(detail::describe_this_machine(job, earlier))});
  }
  const CalibrationReport report = calibrate(job);
  if (arguments.json) {
    Json candidates = Json::array();
    for (const Plan& plan : report.candidates) candidates.push_back(timed_json_of(plan));
    return print_json({{"batch", report.batch},
                       {"plan", timed_json_of(report.chosen)},
                       {"candidates", candidates},
                       {"seconds", report.seconds},
                       {"cache", report.cache.string()},
                       {"emulated", report.emulated}});
  }

  std::vector<std::vector<std::string>> rows{{"", "grain", "shards", "figure", "us per step", "samples/s"}};
  for (const Plan& plan : report.candidates) {
    rows.push_back({plan.settings() == report.chosen.settings() ? "chosen" : "", std::string(to_string(plan.grain)),
                    plan.shards_setting(), plan.was_measured ? "measured" : "predicted",
                    fmt::format("{:.1f}", plan.expected_step_us),
                    fmt::format("{:.0f}", 1e6 * report.batch / plan.expected_step_us)});
  }
  const Console console(false);
  console.say(fmt::format("plans for a batch of {}{}:", report.batch, report.emulated ? ", on emulated devices" : ""));
  console.say_paragraph(format_table(rows, 4));
  console.say_paragraph({fmt::format("this took {}; the timings are {}", format_seconds(report.seconds),
                                     report.cache.empty() ? "not kept" : "kept in " + report.cache.string())});
}

}  // namespace

OptionGroup step_options() {
  OptionGroup step = training_options();
  std::erase_if(step.options, [](const Option& option) {
    return std::ranges::count(std::array{"batch", "dtype", "optimizer", "momentum", "clip-norm", "augment"},
                              option.name) == 0;
  });
  return step;
}

Command calibrate_command() {
  return {"calibrate",
          "Time a model on this machine, and compare the plans",
          {model_operand()},
          {{"Options",
            {{"reset", "", "first forget every stored timing"},
             output_option("machine-out", "FILE.json", "describe this machine for simulate, or add these timings")}},
           step_options(),
           plan_options()},
          R"(  yoke calibrate cnn.json --batch 256
  yoke calibrate cnn.json --reset --json
  yoke calibrate cnn.json --machine-out here.json)",
          run};
}

}  // namespace yoke::cli
