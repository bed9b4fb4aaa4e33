// What every program built on Yoke costs before it does anything.

#include <yoke/yoke.hpp>

int main() {
  return yoke::exit_status_of([] { const yoke::Runtime runtime; });
}
