#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "yoke/data/stream.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {

/// Runs `action`, putting `context` before the message of its InputError.
template <class Action>
auto explained(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    io::refuse(context, error.what());
  }
}

/// Checks that a checkpoint can be written to `out`, and returns whether there is a file already.
/// Given a `remedy`, such a file is an InputError that suggests it.
bool prepare_output(const std::filesystem::path& out, std::string_view remedy);

}  // namespace yoke::detail
