#include "yoke/experiments/sweep/sweep.hpp"

#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "signals.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::cli {
namespace {

using namespace detail;

void run(Arguments arguments) {
  const auto out = arguments.take("out");
  if (!out) throw InputError("--out is required: a folder for the results");
  const Console console(arguments.json);
  const SweepOutcome outcome = sweep({.file = arguments.operands[0],
                                      .out = *out,
                                      .yoke = std::filesystem::read_symlink("/proc/self/exe"),
                                      .say = [&](const std::string& line) { console.say(line); },
                                      .go_on =
                                          [] {
                                            defer_signals(true);
                                            return signal_status() == 0;
                                          }});
  const std::size_t left = outcome.planned - outcome.succeeded - outcome.failed;
  console.say(fmt::format("{} runs succeeded and {} failed; results.csv, table.tex and report.html are in {}",
                          outcome.succeeded, outcome.failed, *out));
  if (left > 0) console.say(fmt::format("stopped with {} runs left; the same command goes on from there", left));
  if (arguments.json)
    print_json({{"runs", outcome.planned}, {"ok", outcome.succeeded}, {"failed", outcome.failed}, {"out", *out}});
  if (outcome.failed == outcome.planned)
    throw Error("every run failed, as the column 'status' of results.csv explains; try again with a new --out");
}

}  // namespace

Command sweep_command() {
  return {"sweep",
          "Compare models, devices, schedulers and options in many runs",
          {{"SWEEP", "", "a sweep file, such as examples/sweeps/batch_and_cores.json"}},
          {{"Results", {{"out", "DIR", "write results.csv, table.tex and report.html here; resumes what it holds"}}}},
          "  yoke sweep examples/sweeps/batch_and_cores.json --out results/",
          run};
}

}  // namespace yoke::cli
