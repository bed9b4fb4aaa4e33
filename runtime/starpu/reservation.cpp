#include "yoke/runtime/starpu/reservation.hpp"

#include <algorithm>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/starpu/transit_pool.hpp"
#include "yoke/runtime/starpu/worker_order.hpp"

namespace yoke::detail {

Reservation::Reservation(std::shared_ptr<Engine> engine, const GpuRoom& room)
    : engine_(std::move(engine)), room_(room), tokens_([this] { return std::make_shared<Storage>(engine_, 1); }) {}

bool Reservation::suits(const GpuRoom& room) const {
  return room.node == room_.node && room.arena->bytes() == room_.arena->bytes() &&
         room.transit_bytes == room_.transit_bytes;
}

std::shared_ptr<Storage> Reservation::scratch(std::size_t bytes) {
  if (!scratch_ || scratch_->bytes() < bytes)
    scratch_ = std::make_shared<Storage>(engine_, bytes, Storage::Role::scratch);
  newest_scratch_ = scratch_.get();
  return scratch_;
}

void Reservation::occupy() {
  engine_->transit_pool(room_.node).open(this, room_.transit_bytes);
  set_overflowing(true);
}

void Reservation::vacate() {
  const Engine::Awake awake(*engine_);
  engine_->transit_pool(room_.node).close_for(this);
  set_overflowing(false);
  if (has_run_) room_.arena->discard();
}

Storage& Reservation::fetch_for(const Task& task) {
  has_run_ = true;
  return *tokens_.admit(task.run,
                        [](const Move& move, const auto& token) { move.storage->prefetch_after(*token, move.node); });
}

void Reservation::lock_what_stays(const Task& task, Storage* scratch) {
  TransitPool& pool = engine_->transit_pool(room_.node);
  if (scratch) scratch == newest_scratch_ ? pool.lock(this, *scratch) : pool.unlock(*scratch);
  for (const Buffer& buffer : task.layout.buffers) {
    const bool leaves = std::ranges::any_of(task.run.moves, [&](const Move& move) {
      return move.kind != Move::Kind::fetch && move.storage == buffer.storage;
    });
    leaves ? pool.unlock(*buffer.storage) : pool.lock(this, *buffer.storage);
  }
}

}  // namespace yoke::detail
