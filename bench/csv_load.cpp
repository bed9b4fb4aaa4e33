// bench_csv_load FILE: loads a table whose first column is the label, as training would, and prints the seconds it
// took. csv_load.py makes the files and runs this beside NumPy.

#include <chrono>

#include <fmt/core.h>

#include "yoke/data/load.hpp"
#include "yoke/runtime/error.hpp"

int main(int argc, char** argv) {
  return yoke::exit_status_of([&] {
    if (argc != 2) throw yoke::InputError("usage: bench_csv_load FILE");
    const auto start = std::chrono::steady_clock::now();
    const auto data = yoke::load_training({.path = argv[1], .label_columns = {"0"}}, {.input = {784}, .outputs = 10});
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    fmt::print("{} {}\n", data.train.size(), elapsed.count());
  });
}
