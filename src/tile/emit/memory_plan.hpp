// Places buffers in shared memory and barriers between accesses, once the whole kernel has been written.
#pragma once

#include "stile/error.hpp"
#include "tile/compilation.hpp"
#include "tile/emit/ptx.hpp"
#include "tile/layouts/distribution.hpp"

namespace stile::tile {

struct SharedBuffer {
  int id = -1;
  Operand address;  // b32, in the shared window
};

// Reads need no order among themselves, and nor do atomic updates.
enum class Access : std::uint8_t { read, write, update };

// Which one thread touches each element of global memory. It is empty if several do.
struct Owners {
  Distribution distribution = {};
  const Value* pointers = nullptr;
  bool is_scattered = false;

  bool operator==(const Owners&) const = default;
};

struct SharedMemoryExceeded : CompileError {
  using CompileError::CompileError;
};

class MemoryPlan {
 public:
  explicit MemoryPlan(Ptx& ptx) : ptx_(ptx) {}

  // It lives from here to the last `access` or `keep`, and through any loop that uses it but did not allocate it.
  // Then its bytes may go to another buffer.
  SharedBuffer allocate(int bytes, int alignment = 16);
  // Call before a batch of instructions in which any thread may touch any part of the buffer. A barrier goes here if
  // the batch conflicts with an access since the last one, to this buffer or to one that had its bytes before.
  void access(const SharedBuffer& buffer, Access kind);
  // Records an access that the caller has ordered by other means. Later ones still wait for it.
  void note(const SharedBuffer& buffer, Access kind);
  // Only waits for those who had its bytes before. The caller orders its own accesses.
  void claim(const SharedBuffer& buffer);
  // Only keeps it alive.
  void keep(const SharedBuffer& buffer);

  // The same for global memory. `origin` is the parameter that the pointers come from, or null.
  void access_global(const Value* origin, Access kind, Owners owners);
  // A barrier goes here if global memory was touched since the last one.
  void publish_global();

  // A barrier of the current group, here and in any case.
  void barrier();

  // Emitter calls these.
  void open(Ptx::Scope scope, ThreadGroup group);
  void close();
  // Returns the bytes of shared memory. Throws SharedMemoryExceeded if they exceed `limit`.
  int finish(int limit);

 private:
  struct Buffer {
    int bytes, alignment, line;
    const Location* location;
    int first, last;  // events
    int offset = 0;
    int role = -1;  // the event that opens the role in which it was allocated
  };
  struct Event {
    enum class Kind : std::uint8_t { shared, claim, keep, global, publish, barrier, open } kind;
    int line = -1;  // where a barrier can go
    ThreadGroup group = {};
    Access access = Access::read;
    int buffer = -1;
    const Value* origin = nullptr;
    Owners owners = {};
    Ptx::Scope scope = Ptx::Scope::conditional;
    int end = 0;  // of a scope, the first event after it
    bool has_barrier = false;
  };
  using Pending = std::vector<int>;

  void record(Event event, bool may_wait);
  void extend_lives();
  int place_buffers(int limit);
  bool conflict(const Event& earlier, const Event& later) const;
  Pending place_barriers(int first, int last, Pending pending);
  Pending place_loop_barriers(int open, const Pending& before);

  Ptx& ptx_;
  std::vector<Buffer> buffers_;
  std::vector<Event> events_;
  std::vector<int> open_;
};

}  // namespace stile::tile
