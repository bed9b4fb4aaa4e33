// For LD_PRELOAD: ends a program's stderr with its peak memory in bytes, less the pages of its libraries.
//
// The system's own figure is too blunt. It starts from the parent's peak, and counts as many of the libraries' pages as
// happen to be cached. NVIDIA's libraries also touch 70 MB more of theirs as they are unloaded, which is after this.

#include <cstdio>
#include <fstream>
#include <string>

namespace {

long long status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != key;) {
  }
  long long kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

[[gnu::destructor]] void print_peak() {
  std::fprintf(stderr, "\n%lld", status_bytes("VmHWM:") - status_bytes("RssFile:"));
}

}  // namespace
