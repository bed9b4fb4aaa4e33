#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace yoke::test {

struct RenderedPage {
  std::string dom;         ///< the document as the browser understood it, written out again
  std::string screenshot;  ///< a PNG file's bytes

  /// How many elements have this tag.
  int count(std::string_view tag) const;
};

/// Opens a local file in headless Chromium, cut off from the network. Gives nothing if Chromium is not installed.
/// If YOKE_SCREENSHOTS names a folder, the screenshot is also left there under the test's name.
std::optional<RenderedPage> render(const std::filesystem::path& file, int height = 2400);

/// The reason to give GTEST_SKIP.
constexpr auto no_browser = "Chromium is not installed; scripts/setup --browser installs it";

}  // namespace yoke::test
