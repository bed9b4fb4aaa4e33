#include "command.hpp"

namespace yoke::cli {

std::optional<std::string> Arguments::take(const std::string& flag) {
  auto found = flags.extract(flag);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

OptionGroup reading_options() {
  return {"Data",
          {{"split", "train|test", "which part to read of a path that holds both"},
           {"layout", "chw|hwc", "where an array of images has its channels"},
           {"label-column", "NAME,...", "a table's labels: names, indices from 0 (-1 is the last), or none"},
           {"ignore-columns", "A,B", "columns of a table to leave out"},
           {"header", "yes|no", "whether a table's first row names its columns"}}};
}

OptionGroup data_options() {
  OptionGroup group = reading_options();
  group.options.insert(group.options.begin(),
                       {{"data", "PATH", "an image folder, CSV, npy, npz, IDX or CIFAR files, or synthetic:N"},
                        {"labels", "PATH", "the labels, if they are in a file of their own"}});
  return group;
}

OptionGroup plan_options() {
  return {"Plan",
          {{"grain", "auto|layer|step", "a task for each layer, or for a whole step [YOKE_GRAIN]"},
           {"shards", "auto|N|SIZES", "how a batch is cut, such as 4 or 192,64 [YOKE_SHARDS]"}}};
}

PlanOptions take_plan(Arguments& arguments) {
  const auto grain = arguments.take("grain");
  return {grain ? std::optional(parse_grain(*grain)) : std::nullopt, arguments.take("shards")};
}

}  // namespace yoke::cli
