#pragma once

#include <map>
#include <set>

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// The workers that the file YOKE_PLACEMENT gives, and dmda's rule for the tasks that it leaves out.
class Fixed final : public Policy {
 public:
  explicit Fixed(const std::vector<Worker>& workers);
  /// Warns of names that no task had. Without a training, no step shows all the names that are right.
  ~Fixed() override;

  int choose(const ReadyTask& task) override;
  /// Throws InputError if the file names a task that the step should have and lacks.
  std::vector<int> plan(const Step& step) override;
  Grain grain() const override;

 private:
  /// A worker, or any worker of a device.
  struct Place {
    Device device;
    std::optional<int> worker;
  };

  void read_file();
  Place place_named(const std::string& name, const std::string& task) const;

  const std::vector<Worker>& workers_;
  std::string file_;
  std::map<std::string, Place, std::less<>> place_of_task_;
  std::set<std::string, std::less<>> unseen_;
  bool should_warn_ = false;
};

}  // namespace yoke::detail
