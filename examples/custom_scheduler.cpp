// A scheduling policy of one's own. Try it on unequal workers, and beside another policy:
//   YOKE_EMULATE=1,2 custom_scheduler
//   YOKE_EMULATE=1,2 STARPU_SCHED=dmda custom_scheduler

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include <yoke/yoke.hpp>

/// Keeps both passes and the update of a layer on one worker, so that its weights never move.
class StickyLayers : public yoke::Policy {
 public:
  explicit StickyLayers(const std::vector<yoke::Worker>& workers) : workers_(static_cast<int>(workers.size())) {}

  int choose(const yoke::ReadyTask& task) override {
    int layer = 0;
    const bool is_of_layer =
        std::from_chars(task.name.data(), task.name.data() + task.name.size(), layer).ec == std::errc();
    if (!is_of_layer) return yoke::earliest_finish(task);
    return yoke::earliest_finish(task, [&](int worker) { return worker == layer / 2 % workers_; });
  }

 private:
  int workers_;
};

int main() {
  using namespace yoke;
  return exit_status_of([] {
    register_policy<StickyLayers>("sticky_layers");
    setenv("STARPU_SCHED", "sticky_layers", /*overwrite=*/0);

    const Model model(Runtime(), {.input = {64}, .layers = {Dense{.units = 128}, Relu{}, Dense{.units = 10}}});
    const Dataset data = synthetic_dataset({.samples = 1024, .shape = {64}, .outputs = 10});
    Trainer trainer(model, data, {.epochs = 2, .plan = {Grain::layer, "1"}});
    trainer.run();
    std::fputs(to_string(trainer.placement()).c_str(), stdout);
  });
}
