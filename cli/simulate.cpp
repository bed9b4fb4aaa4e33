#include "yoke/experiments/simulate/simulate.hpp"

#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

using detail::Simulation;

Json report_of(const Simulation& result) {
  Json workers = Json::array();
  for (const auto& [worker, tasks, busy_us] : result.loads)
    workers.push_back(
        {{"name", worker.name}, {"device", to_string(worker.device)}, {"tasks", tasks}, {"busy_us", busy_us}});
  return {{"simulated", true},
          {"step_us", result.step_us},
          {"tasks", {{"cpu", result.tasks_on(Device::cpu)}, {"cuda", result.tasks_on(Device::cuda)}}},
          {"bytes_moved", result.bytes_moved},
          {"batch", result.batch},
          {"scheduler", result.scheduler},
          {"plan", json_of(result.plan)},
          {"workers", workers},
          {"timed_share", result.timed_share},
          {"version", YOKE_VERSION}};
}

void run(Arguments arguments) {
  const auto file = arguments.take("machine");
  if (!file) throw InputError("simulate needs --machine FILE.json, such as yoke calibrate --machine-out writes");
  const detail::DescribedMachine machine = detail::read_machine_file(*file, arguments.lists["set"]);
  const PlanOptions plan = take_plan(arguments);
  const Simulation result = detail::simulate({arguments.operands[0], arguments.flags, plan}, machine);
  if (arguments.json) return print_json(report_of(result));

  std::vector<std::vector<std::string>> rows{{"worker", "tasks", "busy us", "busy"}};
  for (const auto& [worker, tasks, busy_us] : result.loads) {
    if (tasks == 0) continue;
    rows.push_back({worker.name, fmt::format("{:.1f}", tasks), fmt::format("{:.1f}", busy_us),
                    fmt::format("{:.0f}%", 100 * busy_us / result.step_us)});
  }
  const Console console(false);
  console.say(fmt::format("a simulated step of {} samples under {} takes {:.1f} us, and moves {}", result.batch,
                          result.scheduler, result.step_us, detail::format_bytes(result.bytes_moved)));
  console.say("plan: " + result.plan.settings());
  console.say_paragraph(format_table(rows));
  console.say_paragraph(
      {fmt::format("{:.0f}% of the busy time is of calls that the file has timed, and the rest is estimated",
                   100 * result.timed_share)});
  if (!machine.note.empty()) console.say("the file notes: " + machine.note);
}

}  // namespace

Command simulate_command() {
  return {"simulate",
          "Run a training step in virtual time, on a described machine",
          {model_operand()},
          {{"Options",
            {{"machine", "FILE.json", "the machine: its cores, GPUs, memories and links"},
             {"set", "KEY=NUMBER", "replace one of the file's numbers; may be repeated", true}}},
           step_options(),
           plan_options()},
          R"(  yoke simulate cnn.json --machine h100.json --batch 256
  STARPU_SCHED=dmdas yoke simulate gpt.json --machine h100.json --set gpu.memory_gib=8 --json)",
          run};
}

}  // namespace yoke::cli
