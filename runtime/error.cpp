#include "yoke/runtime/error.hpp"

#include <cerrno>
#include <cstdio>
#include <new>

namespace yoke {

int exit_status_of(const std::function<void()>& body) noexcept {
  const auto fail = [](const char* cause, int status) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, cause);
    return status;
  };
  try {
    body();
    return std::fflush(stdout) == 0 && !std::ferror(stdout) ? 0 : fail("could not write to standard output", 1);
  } catch (const InputError& error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", 1);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  } catch (...) {
    return fail("an exception of unknown type was thrown", 1);
  }
}

}  // namespace yoke
