#pragma once

#include <filesystem>
#include <string>

// Libraries whose static initialisers register policies and layers.
namespace yoke::detail {

/// A list of paths between colons, as YOKE_PLUGINS has them, with the relative ones taken from `folder`.
std::string plugins_from(const std::filesystem::path& folder, const std::string& list);

/// Loads each library of such a list, once in the process. Throws InputError for one that fails, each time it is named.
void load_plugins(const std::string& list);
/// Those of YOKE_PLUGINS.
void load_plugins();

/// Throws InputError. If a plugin is being loaded, whose initialisers must not throw, its loading fails instead.
void refuse_registration(const std::string& cause);

}  // namespace yoke::detail
