#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {

/// Sets environment variables, and puts them back when it ends.
class ScopedVariables {
 public:
  ScopedVariables() = default;
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables() {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* name, const std::string& value) {
    saved_.try_emplace(name, environment(name));
    setenv(name, value.c_str(), 1);
  }
  void unset(const char* name) {
    saved_.try_emplace(name, environment(name));
    unsetenv(name);
  }
  void set_default(const char* name, const std::string& value) {
    if (!environment(name)) set(name, value);
  }

 private:
  std::map<std::string, std::optional<std::string>> saved_;  // as they were before the first change
};

}  // namespace yoke::detail
