#pragma once

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/programs.hpp"

namespace yoke::test {

using Json = nlohmann::json;

/// A test in a folder of its own that holds model.json and fruit.csv, whose classes are apple, banana and kiwi.
class Workspace : public testing::Test {
 protected:
  Workspace();

  /// Starts a line of bash in the folder, with Yoke's programs on the PATH.
  Process start(const std::string& line) const;
  Outcome run(const std::string& line) const { return start(line).wait(); }
  /// The stdout of a line that must succeed.
  std::string output_of(const std::string& line) const;
  Json json_of(const std::string& line) const { return Json::parse(output_of(line + " --json")); }
  /// Whether a line ends with `status` and says `cause` on stderr.
  testing::AssertionResult fails(const std::string& line, const std::string& cause, int status = 2) const;
  /// The most memory that one command holds, apart from its libraries' code.
  double peak_megabytes(const std::string& line) const;

  std::filesystem::path path(const std::string& name) const { return folder.path() / name; }
  /// Writes `count` noisy PNG files of one colour channel, called 0.png, 1.png and so on.
  void write_images(const std::string& subfolder, int channel, int count) const;

  TemporaryFolder folder;
};

}  // namespace yoke::test
