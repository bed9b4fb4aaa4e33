#pragma once

#include <functional>
#include <stdexcept>

namespace yoke {

/// A run failed: it diverged, ran out of memory or could not write. Exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, setting or argument is wrong. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Runs a program's body and returns its exit status, after printing any error to stderr.
int exit_status_of(const std::function<void()>& body) noexcept;

}  // namespace yoke
