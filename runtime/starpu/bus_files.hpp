#pragma once

#include <cstdint>
#include <string>

#include "yoke/runtime/models/cache.hpp"

namespace yoke::detail {

/// A private folder for the link speeds that StarPU measures when it starts.
///
/// StarPU rewrites those files in place and aborts on a damaged one or an unwritable folder. So it only ever sees a
/// fresh folder, filled from one checked entry of the cache.
class BusFiles {
 public:
  /// StarPU also searches the user's home for files named after the host; no host has this name.
  static constexpr auto host_name = "yoke_private";

  BusFiles(Cache cache, std::uint64_t hardware);
  BusFiles(const BusFiles&) = delete;
  BusFiles& operator=(const BusFiles&) = delete;
  ~BusFiles();

  const std::string& folder() const { return folder_; }
  /// Stores the files, if StarPU has measured anew, and says whether it has.
  bool keep() const;

 private:
  Cache cache_;
  std::string entry_, stored_, folder_;
};

}  // namespace yoke::detail
