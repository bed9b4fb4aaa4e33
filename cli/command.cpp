#include "command.hpp"

#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::cli {

std::optional<std::string> Arguments::take(const std::string& flag) {
  auto found = flags.extract(flag);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

Option output_option(std::string name, std::string value, std::string help) {
  return {std::move(name), std::move(value), std::move(help), false, true};
}

OptionGroup reading_options() {
  return {"Data",
          {{"split", "train|validation|test", "which part to read of a path that holds several"},
           {"layout", "chw|hwc", "where an array of images has its channels"},
           {"label-column", "NAME,...", "a table's labels: names, indices from 0 (-1 is the last), or none"},
           {"ignore-columns", "A,B", "columns of a table to leave out"},
           {"keep-columns", "A,B", "columns to keep, though they look like ids or free text"},
           {"header", "yes|no", "whether a table's first row names its columns"},
           {"separator", "C", "the character between a table's cells, or tab, or space"},
           {"decimal", "point|comma", "the decimal mark, where 1,234 could be read in two ways"},
           {"date-order", "dmy|mdy", "where 01/02/2024 could be read in two ways"},
           {"stream", "auto|yes|no", "read images or tokens as they are needed [if they are large]"}}};
}

OptionGroup data_options() {
  OptionGroup group = reading_options();
  group.options.insert(group.options.begin(),
                       {{"data", "PATH", "an image folder, text, CSV, npy, npz, IDX or CIFAR files, or synthetic:N"},
                        {"labels", "PATH", "the labels, if they are in a file of their own"}});
  return group;
}

OptionGroup training_data_options() {
  OptionGroup data = data_options();
  data.options.insert(
      data.options.end(),
      {{"test", "PATH", "samples to test on at the end [the test split of --data]"},
       {"test-labels", "PATH", "their labels, if they are in a file of their own"},
       {"limit", "N", "keep only the first N training samples"},
       {"validation", "FRACTION|PATH",
        "samples to score after each epoch: this much of each class, or these [the validation split of --data]"},
       {"validation-seed", "N", "for that choice [--seed]"},
       {"scale", "auto|none|pixels|standard", "how values are scaled [auto]"},
       {"no-shuffle", "", "visit the samples in their stored order"}});
  return data;
}

OptionGroup plan_options() {
  return {"Plan",
          {{"grain", "auto|layer|step", "a task for each layer, or for a whole step [YOKE_GRAIN]"},
           {"shards", "auto|N|SIZES", "how a batch is cut, such as 4 or 192,64 [YOKE_SHARDS]"}}};
}

PlanOptions take_plan(Arguments& arguments) {
  const auto grain = arguments.take("grain");
  return {grain ? std::optional(detail::parse_grain(*grain)) : std::nullopt, arguments.take("shards")};
}

OptionGroup training_options() {
  return {"Training",
          {{"epochs", "N", "passes over the data, in total [10]"},
           {"batch", "N", "samples in each step [32]"},
           {"seed", "N", "for the first weights and every random choice [0]"},
           {"dtype", "auto|f32|tf32|bf16|f64", "the precision of products [auto]"},
           {"optimizer", "sgd|adagrad|adam|adamw", "as in torch.optim [adam]"},
           {"lr", "X", "the learning rate, or a schedule's peak [0.001]"},
           {"momentum", "X", "for sgd [0]"},
           {"eps", "X", "for adagrad [1e-10], adam and adamw [1e-8]"},
           {"weight-decay", "X", "[0.01 for adamw, otherwise 0]"},
           {"clip-norm", "X", "the largest norm of the whole gradient"},
           {"augment", "flip,crop,resized-crop", "mirror, move or zoom into the training images at random"},
           {"schedule", "constant|cosine|one-cycle", "how the rate moves [constant]"},
           {"warmup", "STEPS", "raise the rate evenly before that [0]"},
           {"betas", "A,B", "for adam and adamw [0.9,0.999]"},
           {"class-weights", "balanced|W,...", "how much each class counts in the loss"},
           {"label-smoothing", "X", "for cross_entropy [0]"},
           {"freeze", "PATTERN,...", "parameters to leave as they are, such as '0.*'"},
           {"freeze-except", "PATTERN,...", "parameters to train, leaving all others"}}};
}

OptionGroup choice_options() {
  return {"Choosing by the validation samples",
          {{"keep", "last|best", "which epoch's weights to keep [last]"},
           {"patience", "N", "stop after N epochs without a gain"},
           {"metric", "NAME",
            "loss, accuracy, balanced-accuracy, f1, auc, rmse or mae [loss for epochs, accuracy for trials]"}}};
}

OptionGroup weights_options() {
  return {"Model",
          {{"model", "MODEL.json", "the model file for bare weights, as PyTorch saves them"},
           {"scale", "none|pixels|standard", "how the inputs of bare weights are scaled"},
           {"invert", "", "swap black and white, as for ink drawings given to a model of MNIST"}}};
}

InferenceJob inference_job(Arguments arguments) {
  InferenceJob job{.checkpoint = arguments.operands[0],
                   .model_file = arguments.take("model").value_or(""),
                   .invert = arguments.take("invert").has_value()};
  job.flags = arguments.flags;
  return job;
}

Option model_operand() { return {"MODEL", "", "a model file, such as examples/models/basic_cnn.json"}; }

Option trained_operand() {
  return {"MODEL", "", "a model file, such as examples/models/basic_cnn.json, or a checkpoint to fine-tune"};
}

Option checkpoint_operand() { return {"CHECKPOINT", "", "what yoke train --out saved"}; }

}  // namespace yoke::cli
