#include "yoke/runtime/support/plugins.hpp"

#include <map>
#include <mutex>
#include <utility>

#include <dlfcn.h>
#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

struct Plugins {
  std::recursive_mutex mutex;                 // an initialiser may read a model, which asks for the plugins again
  std::map<std::string, std::string> faults;  // by file; empty for one that works
};

thread_local std::string* fault_of_loading = nullptr;

}  // namespace

std::string plugins_from(const fs::path& folder, const std::string& list) {
  std::vector<std::string> files = split(list, ':');
  std::erase(files, "");
  for (std::string& file : files) file = fs::absolute(folder / file).string();
  return join(files, ":");
}

void load_plugins(const std::string& list) {
  static auto* const plugins = new Plugins;  // never destroyed, since a Runtime may start in a static object
  const std::scoped_lock lock(plugins->mutex);
  for (const std::string& file : split(list, ':')) {
    if (file.empty()) continue;
    const auto [entry, is_new] = plugins->faults.try_emplace(file);
    std::string& fault = entry->second;
    if (is_new) {
      std::string* const outer = std::exchange(fault_of_loading, &fault);
      // Without a slash the system would search its own folders. Registered code must outlive every use, so it stays.
      if (!dlopen((fs::path(".") / file).c_str(), RTLD_NOW)) fault = dlerror();
      fault_of_loading = outer;
    }
    if (!fault.empty()) throw InputError(fmt::format("YOKE_PLUGINS: cannot load {}: {}", file, fault));
  }
}

void load_plugins() {
  if (const auto list = environment("YOKE_PLUGINS")) load_plugins(*list);
}

void refuse_registration(const std::string& cause) {
  if (!fault_of_loading) throw InputError(cause);
  *fault_of_loading = cause;
}

}  // namespace yoke::detail
