#include "yoke/experiments/audit.hpp"

#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/experiments/report/markup.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/training_inputs.hpp"

namespace yoke::cli {
namespace {

using namespace detail;

constexpr std::pair<Difference::Pass, const char*> passes[] = {{Difference::Pass::output, "outputs"},
                                                               {Difference::Pass::gradient, "gradients"},
                                                               {Difference::Pass::update, "updates"}};

std::string shapes_text(const std::vector<Shape>& shapes) {
  std::vector<std::string> parts(shapes.size());
  std::ranges::transform(shapes, parts.begin(), [](const Shape& shape) { return to_string(shape); });
  return join(parts, "");
}

std::string difference_text(const Difference& difference) {
  return fmt::format("{:.2g} at {} ({})", difference.value, difference.label, difference.codelet);
}

void print(const Console& console, const Audit& audit) {
  std::vector<std::vector<std::string>> rows{
      {"operator", "codelet", "shapes", "device", "predicted us", "measured us", "moved"}};
  for (const Audit::Operator& call : audit.operators) {
    const Index runs = call.runs.at(call.worker);
    rows.push_back({call.label, call.codelet, shapes_text(call.inputs) + " -> " + shapes_text(call.outputs),
                    runs == audit.steps ? call.worker : fmt::format("{} {}%", call.worker, 100 * runs / audit.steps),
                    format_number(call.predicted_us), format_number(call.measured_us), format_bytes(call.bytes_moved)});
  }
  console.say(fmt::format("{} steps of {} samples at layer grain{}; times and bytes are for one step", audit.steps,
                          audit.batch, audit.emulated ? ", on emulated devices" : ""));
  console.say(format_table(rows, 4));
  if (audit.compared.empty()) {
    return console.say("nothing was compared: that takes a CPU worker and a GPU, or two workers from YOKE_EMULATE=1,1");
  }
  console.say(fmt::format("largest differences between {}{} and {}, relative to a tensor's largest value:",
                          audit.emulated ? "the emulated workers " : "", audit.compared[0], audit.compared[1]));
  for (const auto& [pass, name] : passes) {
    if (const auto largest = audit.largest(pass))
      console.say(fmt::format("  {:<10} {}", name, largest->value == 0 ? "0" : difference_text(*largest)));
  }
  if (audit.disagreements().empty()) console.say(fmt::format("they agree within the tolerance {:g}", audit.tolerance));
}

Json json_of(const std::vector<Shape>& shapes) {
  Json list = Json::array();
  for (const Shape& shape : shapes) list.push_back(std::vector(shape.begin(), shape.end()));
  return list;
}

Json json_of(const Audit& audit) {
  Json operators = Json::array(), differences;
  for (const Audit::Operator& call : audit.operators) {
    operators.push_back({{"name", call.label},
                         {"codelet", call.codelet},
                         {"inputs", json_of(call.inputs)},
                         {"outputs", json_of(call.outputs)},
                         {"device", call.worker},
                         {"runs", call.runs},
                         {"predicted_us", call.predicted_us},
                         {"measured_us", call.measured_us},
                         {"bytes_moved", call.bytes_moved}});
  }
  for (const auto& [pass, name] : passes) {
    if (const auto largest = audit.largest(pass))
      differences[name] = {{"value", largest->value}, {"name", largest->label}, {"codelet", largest->codelet}};
  }
  return {{"batch", audit.batch},
          {"steps", audit.steps},
          {"operators", operators},
          {"compared", audit.compared.empty() ? Json() : Json(audit.compared)},
          {"differences", differences},
          {"tolerance", audit.tolerance},
          {"agree", audit.compared.empty() ? Json() : Json(audit.disagreements().empty())},
          {"emulated", audit.emulated}};
}

Dataset data_of(const Arguments& arguments, const RunOptions& options, Architecture& architecture) {
  if (arguments.flags.contains("data")) {
    const TrainingData data = load_training(options.source, spec_of(architecture), options.load);
    Console(arguments.json).say(data.notes);
    architecture = completed_by(architecture, data.preprocessing);
    return data.train;
  }
  for (const Option& option : data_options().options) {
    if (arguments.flags.contains(option.name)) throw InputError("--" + option.name + " needs --data");
  }
  return {};
}

void run(Arguments arguments) {
  const auto placement = arguments.take("placement"), tolerance = arguments.take("tolerance");
  arguments.flags.try_emplace("dtype", "f32");
  const RunOptions run = parse_flags(arguments.flags);
  AuditOptions options{run.precision, run.train};
  if (tolerance) options.tolerance = parse_number<double>(*tolerance).value_or(NAN);
  Architecture architecture = read_model_file(arguments.operands[0]);
  if (placement) io::prepare_to_write(*placement);
  const Dataset data = data_of(arguments, run, architecture);

  const Audit result = audit(Runtime(), architecture, options, data);
  print(Console(arguments.json), result);
  if (placement) io::write_file(*placement, {Json(result.placement()).dump(2), "\n"});
  if (arguments.json) print_json(json_of(result));
  if (const auto wrong = result.disagreements(); !wrong.empty()) {
    const Difference worst = std::ranges::max(wrong, {}, &Difference::value);
    const std::string subject = worst.codelet == Audit::finite_differences
                                    ? "a gradient is wrong"
                                    : fmt::format("{} and {} disagree", result.compared[0], result.compared[1]);
    throw Error(fmt::format("{} by {}, past the tolerance {:g}", subject, difference_text(worst), result.tolerance));
  }
}

}  // namespace

Command audit_command() {
  const OptionGroup auditing{
      "Audit",
      {{"batch", "N", "samples in each step [32]"},
       {"dtype", "f32|auto|tf32|bf16|f64", "the precision of products [f32]"},
       {"tolerance", "X", "the largest relative difference [1e-3 in f32, 1e-9 in f64, else 3e-2]"},
       output_option("placement", "FILE", "write where each operator ran, for STARPU_SCHED=fixed")}};
  return {"audit",
          "Show where each operator runs, and whether CPU and GPU agree",
          {{"MODEL", "", "a model file; without --data, it runs on random samples"}},
          {auditing, data_options()},
          R"(  yoke audit cnn.json --batch 256
  yoke audit cnn.json --data photos/ --placement placement.json)",
          run};
}

}  // namespace yoke::cli
