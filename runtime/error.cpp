#include "yoke/runtime/error.hpp"

#include <cstdio>

#include "yoke/runtime/mpi/ranks.hpp"

namespace yoke {

int exit_status_of(const std::function<void()>& body) noexcept {
  detail::Ending ending;
  try {
    body();
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) ending = {1, "could not write to standard output"};
  } catch (...) {
    ending = detail::ending_of(std::current_exception());
  }
  ending = detail::leave_job(ending);
  detail::print_cause(ending);
  return ending.status;
}

}  // namespace yoke
