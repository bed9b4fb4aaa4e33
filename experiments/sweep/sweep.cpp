#include "yoke/experiments/sweep/sweep.hpp"

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/experiments/sweep/sweep_folder.hpp"
#include "yoke/experiments/sweep/sweep_report.hpp"
#include "yoke/runtime/simulation/virtual_run.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

Sweep runnable(Sweep sweep) {
  if (sweep.is_simulated) require_simulator();
  return sweep;
}

class SweepRun {
 public:
  explicit SweepRun(const SweepJob& job)
      : job_(job),
        sweep_(runnable(read_sweep_file(job.file))),
        folder_(job.out, sweep_),
        launcher_{sweep_, fs::absolute(job.yoke), folder_.scratch(), job.go_on},
        results_{sweep_} {
    for (std::size_t run = 0; run < sweep_.runs(); ++run) results_.rows.push_back(folder_.load(name_of(run)));
  }

  SweepOutcome run() {
    const std::size_t done = outcome().succeeded + outcome().failed;
    job_.say(fmt::format("{}, {} each{}", io::count_of(sweep_.configurations.size(), "configuration"),
                         io::count_of(sweep_.repeats, "run"),
                         done > 0 ? fmt::format("; {} runs are done already", done) : ""));
    for (std::size_t i = 0; i < sweep_.configurations.size() && done == 0 && job_.go_on(); ++i) warm_up(i);
    // Each round goes through every configuration, so that a machine that drifts favours none of them.
    for (std::size_t run = 0; run < sweep_.runs() && job_.go_on(); ++run) {
      if (!results_.rows[run]) measure(run);
    }
    write_table();
    write_report(results_, traces(), folder_.path());
    return outcome();
  }

 private:
  static std::string name_of(std::size_t run) { return fmt::format("run-{}", run + 1); }
  static std::string trace_name(std::size_t index) { return fmt::format("trace-{}", index + 1); }

  /// An untimed run needs no more epochs than it takes to become steady.
  RunSettings briefly(const Configuration& configuration, const fs::path& models) const {
    if (sweep_.is_simulated) return {};
    const bool has_one_epoch = sweep_.settings_of(configuration)["epochs"] == "1";
    return {{"YOKE_CACHE", models}, {"epochs", has_one_epoch ? "1" : "2"}};
  }

  /// Calibrates the shared models for a configuration, and brings its files into memory.
  void warm_up(std::size_t index) {
    const Configuration& configuration = sweep_.configurations[index];
    const std::string name = fmt::format("warm-up-{}", index + 1);
    if (sweep_.is_simulated || folder_.load(name)) return;
    const auto row = launcher_.run(configuration, briefly(configuration, folder_.models()));
    if (!row) return;
    folder_.store(name, *row);
    job_.say(fmt::format("warm-up {}/{}: {}: {}", index + 1, sweep_.configurations.size(),
                         sweep_.describe(configuration), row->at("status")));
  }

  void measure(std::size_t run) {
    const Configuration& configuration = results_.configuration_of(run);
    auto& row = results_.rows[run];
    const RunSettings settings{{"YOKE_CACHE", folder_.copy_of_models()}};
    // Tracing takes no virtual time.
    row = sweep_.is_simulated ? run_traced(run % sweep_.configurations.size(), settings)
                              : launcher_.run(configuration, settings);
    if (!row) return;
    folder_.store(name_of(run), *row);
    write_table();
    if (!succeeded(*row) && fs::exists(launcher_.log())) {
      fs::create_directories(folder_.path() / "logs");
      fs::rename(launcher_.log(), folder_.path() / "logs" / (name_of(run) + ".txt"));
    }
    const std::string time = fmt::format("{} µs per step{}", format_number(number_in(*row, "step_us")), mark_of(*row));
    job_.say(fmt::format("run {}/{}: {}: {}", run + 1, sweep_.runs(), sweep_.describe(configuration),
                         succeeded(*row) ? time : row->at("status")));
  }

  fs::path trace_of(std::size_t index) const {
    return folder_.path() / "traces" / fmt::format("configuration-{}.json", index + 1);
  }

  std::optional<RunRow> run_traced(std::size_t index, RunSettings settings) const {
    const fs::path draft = folder_.scratch() / "trace.json";
    fs::remove(draft);
    settings["YOKE_TRACE"] = draft;
    auto row = launcher_.run(sweep_.configurations[index], settings);
    if (!row) return row;
    if (succeeded(*row) && fs::exists(draft)) {
      fs::create_directories(trace_of(index).parent_path());
      fs::rename(draft, trace_of(index));
    }
    folder_.store(trace_name(index), *row);
    return row;
  }

  /// One more run of each configuration, since tracing takes time of its own.
  std::vector<TracedRun> traces() const {
    std::vector<TracedRun> traces;
    for (std::size_t i = 0; i < sweep_.configurations.size(); ++i) {
      if (job_.go_on() && !results_.successes(i).empty() && !folder_.load(trace_name(i))) {
        const Configuration& configuration = sweep_.configurations[i];
        const auto row = run_traced(i, briefly(configuration, folder_.copy_of_models()));
        if (row && !fs::exists(trace_of(i))) {
          job_.say(fmt::format("no trace of {}: {}", sweep_.describe(configuration),
                               succeeded(*row) ? "the program wrote none" : row->at("status")));
        }
      }
      if (fs::exists(trace_of(i))) traces.push_back({i, trace_of(i)});
    }
    return traces;
  }

  void write_table() const { io::write_file(folder_.path() / "results.csv", {to_csv(results_.table())}); }

  SweepOutcome outcome() const {
    SweepOutcome counts{.planned = sweep_.runs()};
    for (const auto& row : results_.rows) {
      if (row) ++(succeeded(*row) ? counts.succeeded : counts.failed);
    }
    return counts;
  }

  const SweepJob& job_;
  const Sweep sweep_;
  const SweepFolder folder_;
  const RunLauncher launcher_;
  SweepResults results_;
};

}  // namespace

SweepOutcome sweep(const SweepJob& job) { return SweepRun(job).run(); }

}  // namespace yoke::detail
