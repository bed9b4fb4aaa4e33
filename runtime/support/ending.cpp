#include "yoke/runtime/support/ending.hpp"

#include <cerrno>
#include <cstdio>
#include <new>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/printable.hpp"

namespace yoke::detail {

Ending ending_of(const std::exception_ptr& failure) {
  if (!failure) return {};
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    return {2, error.what()};
  } catch (const std::bad_alloc&) {
    return {1, "out of memory"};
  } catch (const std::exception& error) {
    return {1, error.what()};
  } catch (...) {
    return {1, "an exception of unknown type was thrown"};
  }
}

void print_cause(const Ending& ending) {
  if (!ending.cause.empty())
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, printable(ending.cause).c_str());
}

}  // namespace yoke::detail
