#pragma once

#include <functional>
#include <map>

#include "yoke/training/inference_job.hpp"

namespace yoke::cli {

/// What the user typed after a subcommand's name. A switch has the value "yes".
struct Arguments {
  std::vector<std::string> operands;
  Flags flags;
  std::map<std::string, std::vector<std::string>> lists;  ///< the values of the options that may be repeated
  bool json = false;

  /// Removes a flag and returns its value, so that the flags that are left can go to the library.
  std::optional<std::string> take(const std::string& flag);
};

struct Option {
  std::string name, value, help;  ///< `value` is empty for a switch
  bool repeats = false;
  bool is_output = false;
};

/// An option that names a file to write. The command may not read that file, and no other run may write it meanwhile.
Option output_option(std::string name, std::string value, std::string help);

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

/// A subcommand as plain data, which keeps the parser's slow header in one file.
struct Command {
  std::string name, summary;
  std::vector<Option> operands;  ///< the last takes one or more if its `value` is "..."
  std::vector<OptionGroup> groups;
  std::string examples;
  std::function<void(Arguments)> run;
};

/// The options that say how files are read.
OptionGroup reading_options();
/// --data and --labels, with `reading_options`.
OptionGroup data_options();
/// `data_options`, and how the samples are prepared for training.
OptionGroup training_data_options();
/// --grain and --shards, and what they ask for.
OptionGroup plan_options();
PlanOptions take_plan(Arguments& arguments);

/// How the model is trained.
OptionGroup training_options();
/// Those of them that change a step's calls.
OptionGroup step_options();
OptionGroup choice_options();
/// --model, --scale and --invert, and the job that they and the checkpoint operand describe.
OptionGroup weights_options();
InferenceJob inference_job(Arguments arguments);

Option model_operand();
Option trained_operand();
Option checkpoint_operand();

Command train_command();
Command search_command();
Command eval_command();
Command predict_command();
Command data_command();
Command devices_command();
Command calibrate_command();
Command audit_command();
Command explain_command();
Command simulate_command();
Command sweep_command();

}  // namespace yoke::cli
