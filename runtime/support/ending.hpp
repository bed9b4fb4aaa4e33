#pragma once

#include <exception>
#include <string>

namespace yoke::detail {

/// How a piece of work ended, as a program reports it.
struct Ending {
  int status = 0;
  std::string cause;

  bool operator==(const Ending&) const = default;
};

/// Success for a null `failure`.
Ending ending_of(const std::exception_ptr& failure);

/// Prints the cause on stderr, after the program's name.
void print_cause(const Ending& ending);

}  // namespace yoke::detail
