// A handle of cuBLAS or cuDNN, which all host threads share. It is made on first use, which loads much code.
#pragma once

#include <memory>
#include <mutex>
#include <type_traits>

#include "kernels/cuda/context.hpp"

namespace weft::kernels::cuda {

template <class Opaque, auto destroy>
class Library {
 public:
  using Handle = std::unique_ptr<Opaque, std::integral_constant<decltype(destroy), destroy>>;

  Library(const Context& context, Handle (*open)(cudaStream_t)) : context_(context), open_(open) {}

  // Context::submit, for a call that has the handle to itself.
  template <class Call>
  void submit(const Call& call) const {
    const std::lock_guard lock(mutex_);
    context_.submit([&] {
      if (handle_ == nullptr) handle_ = open_(context_.stream());
      call(handle_.get());
    });
  }

 private:
  const Context& context_;
  Handle (*open_)(cudaStream_t);
  mutable std::mutex mutex_;
  mutable Handle handle_;
};

}  // namespace weft::kernels::cuda
