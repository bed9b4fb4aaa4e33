#pragma once

#include <string>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {

/// Runs `action`, putting `context` before the message of its InputError.
template <class Action>
auto explained(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(context + ": " + error.what());
  }
}

}  // namespace yoke::detail
