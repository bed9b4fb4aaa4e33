#include "yoke/data/formats/unpack.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>

#include "yoke/data/formats/limits.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

constexpr std::string_view gzip_magic = "\x1f\x8b";
constexpr std::string_view xz_magic = "\xfd\x37zXZ";
constexpr std::size_t packed_block_bytes = 1 << 16;

std::uint8_t* unsigned_data(std::span<char> bytes) { return reinterpret_cast<std::uint8_t*>(bytes.data()); }

/// ISA-L inflates twice as fast as zlib and, unlike libdeflate, a block at a time.
class Gzip {
 public:
  Gzip() { isal_inflate_init(&state_); }

  std::size_t decode(Stream& packed, std::span<char> out) {
    state_.next_out = unsigned_data(out);
    state_.avail_out = out.size();
    while (state_.avail_out == out.size()) {
      if (state_.avail_in == 0) {
        state_.next_in = unsigned_data(block_);
        state_.avail_in = packed.read(block_);
      }
      const bool starved = state_.avail_in == 0;
      if (state_.block_state == ISAL_BLOCK_FINISH) {
        if (starved) break;
        if (*state_.next_in == 0) {  // padding
          ++state_.next_in;
          --state_.avail_in;
          continue;
        }
        if (*state_.next_in != gzip_magic[0]) refuse(packed.name(), "corrupt gzip file: other bytes follow its end");
        isal_inflate_reset(&state_);
        started_ = false;
      }
      if (!std::exchange(started_, true)) state_.crc_flag = ISAL_GZIP;
      const int status = isal_inflate(&state_);
      if (status == ISAL_INCORRECT_CHECKSUM) refuse(packed.name(), "corrupt gzip file: its checksum is wrong");
      if (status < 0) refuse(packed.name(), "corrupt gzip file: its data cannot be unpacked");
      if (starved && state_.avail_out == out.size() && state_.block_state != ISAL_BLOCK_FINISH) {
        refuse(packed.name(), fmt::format("truncated gzip file: it ends early, after {} bytes", packed.position()));
      }
    }
    return out.size() - state_.avail_out;
  }

 private:
  inflate_state state_{};
  bool started_ = false;
  std::vector<char> block_ = std::vector<char>(packed_block_bytes);
};

class Xz {
 public:
  Xz() {
    if (lzma_stream_decoder(&state_, limits::free_unpacked_bytes, LZMA_CONCATENATED) != LZMA_OK) {
      throw Error("out of memory: cannot start the xz decoder");
    }
  }
  Xz(const Xz&) = delete;
  Xz& operator=(const Xz&) = delete;
  ~Xz() { lzma_end(&state_); }

  std::size_t decode(Stream& packed, std::span<char> out) {
    state_.next_out = unsigned_data(out);
    state_.avail_out = out.size();
    while (!finished_ && state_.avail_out == out.size()) {
      if (state_.avail_in == 0) {
        state_.next_in = unsigned_data(block_);
        state_.avail_in = packed.read(block_);
      }
      const lzma_ret status = lzma_code(&state_, state_.avail_in == 0 ? LZMA_FINISH : LZMA_RUN);
      finished_ = status == LZMA_STREAM_END;
      if (status == LZMA_BUF_ERROR) {
        refuse(packed.name(), fmt::format("truncated xz file: it ends early, after {} bytes", packed.position()));
      }
      if (status == LZMA_MEMLIMIT_ERROR) refuse(packed.name(), "its xz dictionary is over the limit of 512 MiB");
      if (status != LZMA_OK && !finished_) refuse(packed.name(), "corrupt xz file: its data cannot be unpacked");
    }
    return out.size() - state_.avail_out;
  }

 private:
  lzma_stream state_ = LZMA_STREAM_INIT;
  bool finished_ = false;
  std::vector<char> block_ = std::vector<char>(packed_block_bytes);
};

template <class Decoder>
Stream::Producer decoding(Stream packed) {
  return [decoder = std::make_shared<Decoder>(), packed = std::move(packed),
          total = Index{0}](std::span<char> out) mutable {
    const std::size_t count = decoder->decode(packed, out.first(std::min<std::size_t>(out.size(), 1 << 22)));
    total += count;
    if (total > std::max(limits::free_unpacked_bytes, limits::unpack_ratio * packed.position())) {
      refuse(packed.name(), fmt::format("looks like an archive bomb: it unpacks past the limit of {} times its size",
                                        limits::unpack_ratio));
    }
    return count;
  };
}

}  // namespace

bool is_packed(Stream& stream) {
  const std::string_view head = stream.peek(xz_magic.size());
  return head.starts_with(gzip_magic) || head == xz_magic;
}

Stream::Producer unpack(Stream packed) {
  if (packed.peek(gzip_magic.size()) == gzip_magic) return decoding<Gzip>(std::move(packed));
  return decoding<Xz>(std::move(packed));
}

}  // namespace yoke::detail::io
