#include "support/browser.hpp"

#include <stdexcept>

#include <gtest/gtest.h>
#include <unistd.h>

#include "support/programs.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::test {

namespace fs = std::filesystem;

int RenderedPage::count(std::string_view tag) const {
  int found = 0;
  for (const std::string& element : detail::split(dom, '<'))
    found += element.substr(0, element.find_first_of(" >")) == tag;
  return found;
}

std::optional<RenderedPage> render(const fs::path& file, int height) {
  constexpr auto chromium = "/usr/bin/chromium";
  if (!fs::exists(chromium)) return std::nullopt;

  // The copy has a name that needs no escaping, and no neighbours that the page could depend on.
  const TemporaryFolder folder;
  const fs::path page = folder.write("page" + file.extension().string(), contents(file));
  const fs::path picture = folder.path() / "page.png";
  std::vector<std::string> command{chromium,
                                   "--headless",
                                   "--disable-gpu",
                                   "--disable-dev-shm-usage",
                                   "--no-first-run",
                                   "--disable-background-networking",
                                   "--disable-component-update",
                                   "--no-proxy-server",
                                   "--host-resolver-rules=MAP * ~NOTFOUND",
                                   "--user-data-dir=" + (folder.path() / "profile").string(),
                                   "--hide-scrollbars",
                                   "--window-size=1100," + std::to_string(height),
                                   "--screenshot=" + picture.string(),
                                   "--dump-dom",
                                   "file://" + page.string()};
  if (geteuid() == 0) command.emplace_back("--no-sandbox");  // Chromium has no sandbox for root
  const Outcome outcome = run_program(command, {{"HOME", folder.path()}});
  if (outcome.status != 0 || !fs::exists(picture)) throw std::runtime_error("Chromium failed: " + outcome.err);

  if (const auto gallery = detail::environment("YOKE_SCREENSHOTS")) {
    const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
    fs::create_directories(*gallery);
    fs::copy_file(picture, fs::path(*gallery) / (test.substr(0, test.find('/')) + ".png"),
                  fs::copy_options::overwrite_existing);
  }
  return RenderedPage{outcome.out, contents(picture)};
}

}  // namespace yoke::test
