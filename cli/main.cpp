#include <iostream>
#include <list>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "command.hpp"
#include "signals.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/support/output_claim.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

constexpr auto overview = R"(Examples:
  yoke data photos/                                 see what Yoke reads
  yoke train model.json --data photos/ --out model.safetensors
  yoke predict model.safetensors new.jpg

yoke COMMAND --help lists a command's options.)";

void declare(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary);
  parser->footer("Examples:\n" + command.examples + "\n");
  for (const Option& operand : command.operands) {
    CLI::Option* declared = parser->add_option(operand.name)->description(operand.help)->required();
    if (operand.value == "...") declared->expected(1, -1)->allow_extra_args();
  }
  parser->add_flag("--json")
      ->description("print one JSON object on stdout, and all else on stderr")
      ->disable_flag_override();
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      CLI::Option* declared = option.value.empty() ? parser->add_flag("--" + option.name)->disable_flag_override()
                                                   : parser->add_option("--" + option.name)->type_name(option.value);
      declared->description(option.help)->group(group.title);
      if (option.repeats) declared->take_all();
    }
  }
}

Arguments arguments_of(const CLI::App& parser, const Command& command) {
  Arguments arguments{.json = parser.count("--json") > 0};
  for (const Option& operand : command.operands) {
    const auto& given = parser.get_option(operand.name)->results();
    arguments.operands.insert(arguments.operands.end(), given.begin(), given.end());
  }
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      const auto& given = parser.get_option("--" + option.name)->results();
      if (given.size() > 1 && !option.repeats) throw InputError("--" + option.name + " is given more than once");
      for (const std::string& value : given) {
        // The parser takes whatever follows a flag, and a script's unset variable leaves nothing there.
        if (!option.value.empty() && (value.empty() || value.starts_with("--")))
          throw InputError("--" + option.name + " needs a value: " + option.value);
        if (option.repeats) {
          arguments.lists[option.name].push_back(value);
        } else {
          arguments.flags[option.name] = option.value.empty() ? "yes" : value;
        }
      }
    }
  }
  return arguments;
}

[[noreturn]] void refuse_extra(const std::string& extra, const Command& command) {
  const std::string see_help = "; see yoke " + command.name + " --help";
  if (!extra.starts_with('-')) throw InputError("'" + extra + "' is one argument too many" + see_help);
  std::vector<std::string> names{"--json"};
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) names.push_back("--" + option.name);
  }
  const std::string flag = extra.substr(0, extra.find('='));
  const std::string hint = detail::close_match(flag, names) ? "; " + detail::suggestion(flag, names) : see_help;
  throw InputError(command.name + " has no option " + flag + hint);
}

void run_command(const Command& command, const Arguments& arguments) {
  std::list<detail::OutputClaim> claims;
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (option.is_output && arguments.flags.contains(option.name))
        claims.emplace_back(arguments.flags.at(option.name), "--" + option.name);
    }
  }
  command.run(arguments);
}

void run(int argc, char** argv) {
  const std::vector commands{train_command(),   search_command(),   eval_command(),      predict_command(),
                             data_command(),    devices_command(),  calibrate_command(), audit_command(),
                             explain_command(), simulate_command(), sweep_command()};
  CLI::App app("Trains neural networks on CPU cores and GPUs together.", "yoke");
  app.footer(overview)->allow_extras()->require_subcommand(0, 1);
  app.get_formatter()->column_width(38);
  app.set_version_flag("--version", "yoke " YOKE_VERSION);
  std::vector<std::string> names;
  for (const Command& command : commands) {
    declare(app, command);
    names.push_back(command.name);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // --help or --version
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    throw InputError(std::string(error.what()) + "; see yoke " + command + "--help");
  }
  const std::vector<std::string> extras = app.remaining(true);
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    for (const std::string& extra : extras) {
      if (extra != "--") refuse_extra(extra, command);
    }
    if (rank_count() > 1 && command.name != "train")
      throw InputError("only train spans ranks; run " + command.name + " without a launcher, or set YOKE_RANKS=1");
    return run_command(command, arguments_of(*app.get_subcommand(command.name), command));
  }
  if (!extras.empty())
    throw InputError("there is no command '" + extras[0] + "'; " + detail::suggestion(extras[0], names));
  std::cerr << app.help();
  throw InputError("name a command");
}

}  // namespace
}  // namespace yoke::cli

int main(int argc, char** argv) {
  yoke::cli::handle_signals();
  const int status = yoke::exit_status_of([&] { yoke::cli::run(argc, argv); });
  return status == 0 ? yoke::cli::signal_status() : status;
}
