#include <fmt/core.h>

#include "command.hpp"
#include "progress_bar.hpp"
#include "signals.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/experiments/report/training_report.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

TrainingJob job_of(Arguments arguments) {
  using enum TrainingJob::IfExists;
  const bool resumes = arguments.take("resume").has_value(), overwrites = arguments.take("overwrite").has_value();
  if (resumes && overwrites) throw InputError("--resume and --overwrite exclude each other");
  TrainingJob job{.model_file = arguments.operands[0],
                  .plan = take_plan(arguments),
                  .out = arguments.take("out").value_or(""),
                  .if_exists = resumes      ? resume
                               : overwrites ? overwrite
                                            : refuse};
  job.flags = arguments.flags;
  return job;
}

std::string epoch_line(const EpochReport& epoch, const TrainingProgress& progress) {
  const EpochResult& result = epoch.result;
  return fmt::format("epoch {}/{}: {}{} ({})", result.epoch + 1, progress.epochs,
                     describe({.loss = result.loss, .accuracy = result.accuracy}),
                     epoch.validation ? "; validation " + describe(*epoch.validation) +
                                            describe_further(*epoch.validation, progress.metric)
                                      : "",
                     format_seconds(result.seconds));
}

std::string placement_line(const TrainingReport& report) {
  return fmt::format(
      "{}ran {} steps in {} as {} CPU and {} CUDA tasks{}, moving {}; repeat the plan with --grain {} --shards {}",
      rank_count() > 1 ? fmt::format("rank 0 of {} ", rank_count()) : "", report.steps,
      format_seconds(report.train_seconds), report.placement.tasks_on("cpu"), report.placement.tasks_on("cuda"),
      report.placement.emulated ? " on emulated devices" : "", detail::format_bytes(report.bytes_moved),
      to_string(report.plan.grain), report.plan.shards_setting());
}

void print_summary(const Console& console, const TrainingJob& job, const TrainingReport& report) {
  const std::string out = job.out.string();
  if (report.choice) console.say(detail::describe(*report.choice));
  if (report.stopped) {
    const auto [epoch, step] = std::div(report.reached.step, report.reached.steps_per_epoch);
    console.say(fmt::format("stopped in epoch {}/{} after {} of {} steps; {}", epoch + 1, report.reached.epochs, step,
                            report.reached.steps_per_epoch,
                            out.empty() ? "nothing was saved" : "saved " + out + ", so --resume goes on from there"));
  } else if (!out.empty() && report.steps > 0) {
    console.say("saved " + out);
  }
  if (report.test) console.say(fmt::format("test: {} on {} samples", describe(*report.test), report.test->samples));
  if (report.steps > 0) console.say(placement_line(report));
}

Json json_of_workers(const TrainingReport& report) {
  Json workers = Json::array();
  for (const Worker& worker : report.workers) {
    double busy = 0;
    for (const Placement::Row& row : report.placement.rows) busy += row.worker == worker.name ? row.seconds : 0;
    workers.push_back({{"name", worker.name},
                       {"device", to_string(worker.device)},
                       {"hardware", worker.hardware},
                       {"busy_seconds", busy}});
  }
  return workers;
}

Json json_of(const TrainingJob& job, const TrainingReport& report) {
  Json epochs = Json::array();
  for (const auto& [result, validation] : report.epochs) {
    epochs.push_back({{"epoch", result.epoch},
                      {"loss", result.loss},
                      {"accuracy", result.accuracy},
                      {"seconds", result.seconds},
                      {"validation", cli::json_of(validation)}});
  }
  return {{"epochs", epochs},
          {"samples", report.reached.samples},
          {"steps", report.steps},
          {"total_steps", report.reached.step},
          {"startup_seconds", report.startup_seconds},
          {"train_seconds", report.train_seconds},
          {"tasks", {{"cpu", report.placement.tasks_on("cpu")}, {"cuda", report.placement.tasks_on("cuda")}}},
          {"bytes_moved", report.bytes_moved},
          {"plan", cli::json_of(report.plan)},
          {"test", cli::json_of(report.test)},
          {"best_epoch", report.choice ? Json(report.choice->best.epoch) : Json()},
          {"checkpoint", job.out.empty() ? Json() : Json(job.out.string())},
          {"interrupted", report.stopped},
          {"emulated", report.placement.emulated},
          {"ranks", rank_count()},
          {"workers", json_of_workers(report)},
          {"version", YOKE_VERSION}};
}

void run(Arguments arguments) {
  const std::optional<std::string> page = arguments.take("report");
  const TrainingJob job = job_of(arguments);
  if (page && rank() == 0) detail::io::prepare_to_write(*page);
  const Console console(arguments.json);
  ProgressBar bar(console);
  TrainingListener listener;
  listener.notes = [&](const Notes& notes) { console.say(notes); };
  listener.go_on = [&](const TrainingProgress& progress) {
    defer_signals(true);
    if (rank() == 0) bar.update(progress);
    return signal_status() == 0;
  };
  listener.after_epoch = [&](const EpochReport& epoch, const TrainingProgress& progress) {
    bar.clear();
    console.say(epoch_line(epoch, progress));
  };
  listener.after_training = release_signals;
  const TrainingReport report = train(job, listener);
  if (rank() > 0) return;
  bar.clear();
  print_summary(console, job, report);
  if (page) detail::io::write_file(*page, {detail::to_html(report, job.model_file.filename().string())});
  if (arguments.json) print_json(json_of(job, report));
}

}  // namespace

Command train_command() {
  const OptionGroup saving{
      "Checkpoints",
      {{"init", "WEIGHTS", "start from a checkpoint's or PyTorch's safetensors weights"},
       output_option("out", "CHECKPOINT", "save here after every epoch, and on Ctrl-C"),
       {"resume", "", "go on from --out if it exists, with its options"},
       {"overwrite", "", "replace --out if it exists"},
       output_option("report", "FILE", "write a page with the curves, the scores and what ran where")}};
  return {"train",
          "Train a model on your data",
          {trained_operand()},
          {training_data_options(), training_options(), choice_options(), saving, plan_options()},
          R"(  yoke train cnn.json --data photos/ --validation 0.1 --augment flip,crop --out cnn.safetensors
  yoke train mlp.json --data table.csv --label-column species --epochs 50 --out mlp.safetensors
  yoke train mlp.json --data table.csv --epochs 80 --out mlp.safetensors --resume
  yoke train resnet18.safetensors --data photos/ --validation 0.2 --freeze-except 'fc.*' --keep best --out mine.safetensors
  yoke train gpt.json --data book.txt --validation 0.05 --out gpt.safetensors
  yoke train cnn.json --data synthetic:4096 --batch 256 --grain layer --json)",
          run};
}

}  // namespace yoke::cli
