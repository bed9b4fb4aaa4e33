#include "cli/workspace.hpp"

#include "support/values.hpp"
#include "yoke/data/formats/image_codecs.hpp"

namespace yoke::test {

Workspace::Workspace() {
  for (const std::string name : {"model.json", "fruit.csv"})
    folder.write(name, contents(source_path("tests/fixtures/format1/" + name)));
}

Process Workspace::start(const std::string& line) const {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return Process({"bash", "-c", "set -e -o pipefail; cd \"$0\"; PATH=$1:$PATH\n" + line, folder.path(), programs});
}

std::string Workspace::output_of(const std::string& line) const {
  const Outcome outcome = run(line);
  if (outcome.status != 0) throw std::runtime_error(line + " failed: " + outcome.err);
  return outcome.out;
}

testing::AssertionResult Workspace::fails(const std::string& line, const std::string& cause, int status) const {
  const Outcome outcome = run(line);
  if (outcome.status == status && outcome.err.find(cause) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << line << " ended with " << outcome.status << ": " << outcome.err;
}

double Workspace::peak_megabytes(const std::string& line) const {
  const Outcome outcome =
      run("export LD_PRELOAD=$1/../lib/libpeak_memory.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0\n"
          "exec env " +
          line + " >/dev/null");
  if (outcome.status != 0) throw std::runtime_error(line + " failed: " + outcome.err);
  return std::stod(outcome.err.substr(outcome.err.rfind('\n'))) / 1e6;
}

void Workspace::write_images(const std::string& subfolder, int channel, int count) const {
  for (int n = 0; n < count; ++n) {
    const Shape shape{20 + n, 24, 3};
    Values pixels = random_values(shape.size(), std::hash<std::string>()(subfolder) + n);
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = (i % 3 == channel ? 200 : 50) + 50 * pixels[i];
    folder.write(subfolder + "/" + std::to_string(n) + ".png",
                 detail::io::encode_png(Array(shape, pixels).converted(DType::u8)));
  }
}

}  // namespace yoke::test
