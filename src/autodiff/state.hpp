// The state that a function reads besides its arguments: parameters and buffers. Scopes may stand in for either.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "array/thread_context.hpp"
#include "weft/autodiff/parameter.hpp"

namespace weft {

using detail::stored_value;

// `value` as a slot that holds `stored` would hold it: untracked, and with its dtype and device.
GpuArray converted_like(const GpuArray& stored, const GpuArray& value);

// What parameters read as while one nn::Substitute lives.
struct Substitution {
  const void* scope;
  std::vector<std::pair<Parameter, GpuArray>> values;
};

using BufferSlot = std::shared_ptr<GpuArray>;
GpuArray read_buffer(const BufferSlot& slot);
void write_buffer(const BufferSlot& slot, const GpuArray& value);

// A scope whose writes to buffers end with it.
struct BufferOverlay {
  BufferOverlay() { thread_context().buffer_overlays.push_back(this); }
  BufferOverlay(const BufferOverlay&) = delete;
  BufferOverlay& operator=(const BufferOverlay&) = delete;
  ~BufferOverlay() { std::erase(thread_context().buffer_overlays, this); }

  std::map<BufferSlot, GpuArray> written;
};

}  // namespace weft
