#include <cstdio>
#include <future>
#include <sstream>

#include <yoke/yoke.hpp>

namespace {

/// `input` is an image file, or a table's row such as 5.1,3.5,1.4,0.2.
yoke::Prediction predict(const yoke::Predictor& predictor, const std::string& input) {
  std::error_code ignored;
  if (input.find(',') == std::string::npos || std::filesystem::exists(input, ignored)) return predictor.image(input);
  std::vector<yoke::Cell> cells;
  std::istringstream row(input);
  for (std::string cell; std::getline(row, cell, ',');) cells.emplace_back(cell);
  return predictor.row(cells);
}

}  // namespace

int main(int argc, char** argv) {
  return yoke::exit_status_of([&] {
    if (argc < 3) throw yoke::InputError("usage: predict CHECKPOINT IMAGE-OR-ROW...");
    const yoke::Predictor predictor(argv[1]);

    // One predictor serves every thread.
    std::vector<std::future<yoke::Prediction>> answers;
    for (int i = 2; i < argc; ++i) answers.push_back(std::async(predict, std::cref(predictor), argv[i]));

    for (int i = 2; i < argc; ++i) {
      const yoke::Prediction answer = answers[i - 2].get();
      if (answer.index >= 0) {
        std::printf("%s: %s (%.1f%%)\n", argv[i], answer.name.c_str(), 100 * answer.probability);
      } else {
        std::printf("%s: %g\n", argv[i], answer.values[0]);
      }
    }
  });
}
