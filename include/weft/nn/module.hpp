#pragma once

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/autodiff/parameter.hpp"
#include "weft/nn/buffer.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {
struct Summary;

/// What Module::load_state leaves out or renames. A name here also stands for all that lies under it, so "head" covers
/// "head.weight" but not "header.weight". One that covers nothing is a KeyError.
struct LoadOptions {
  /// Without it, missing and unexpected entries are only reported. A wrong shape is an error all the same.
  bool strict = true;
  /// From the state's names to the module's. The longest that fits counts, and "" is the module itself.
  std::map<std::string, std::string> rename = {};
  /// What is not loaded, by its name after renaming. It need not be in both the state and the module.
  std::vector<std::string> skip = {};
};

/// What Module::load_state did.
struct LoadReport {
  /// The names that were loaded, that were skipped, that the state is missing, and that are unexpected in it.
  std::vector<std::string> loaded, skipped, missing, unexpected;
  /// From the state's names to the module's.
  std::map<std::string, std::string> renamed;
};

/// A part of a model. It owns its parameters, buffers and children, whose addresses survive a move of the parent.
/// Weight names and shapes are PyTorch's and PyG's.
class Module {
 public:
  /// Without parameters or children, and in training mode.
  Module();
  /// Takes over the parameters and children. A module cannot be copied: load its state() into a second one.
  Module(Module&& other) noexcept;
  virtual ~Module();

  /// Its own and its children's, in the order of registration. A tied one comes once.
  Parameters parameters() const;
  /// The same, each with its dotted name.
  std::vector<std::pair<std::string, Parameter>> named_parameters() const;
  /// By a name such as "0.lin.weight". The KeyError for an unknown name lists those that exist.
  Parameter parameter(const std::string& dotted_name) const;

  /// An untracked snapshot of the parameters and buffers. A tied one comes under each of its names.
  Fields state() const;
  /// Converts to each slot's dtype and device. A mismatch changes nothing, and lists every entry that is missing or
  /// unexpected (KeyError) or of the wrong shape (ShapeError if that is all). A tied weight needs one of its names;
  /// ValueError if its entries differ. Values are refused as by Parameter::assign and Buffer::assign.
  void load_state(const Fields& state);
  /// The same for a state that fits only in part, or under other names.
  LoadReport load_state(const Fields& state, const LoadOptions& options);

  /// train and eval set the mode of the module and of its children. Modules start in training mode.
  void train(bool on = true);
  void eval() { train(false); }
  /// False after eval(), and inside an Evaluating scope.
  bool training() const;

  /// Moves or converts every parameter and buffer, in its slot. Only floats change their dtype, and buffers named
  /// "running_...", as BatchNorm's, get float32 in the place of a half.
  void to(Device device);
  void to(DType dtype);

 protected:
  /// Registers a child. A name may have dots, as "convs.0" has. ValueError if a part of it is empty, if it is taken, or
  /// if one of two names lies under the other, which is a child's.
  template <class M>
  M& add(const std::string& name, M child) {
    static_assert(std::is_base_of_v<Module, M>, "a child must derive from nn::Module");
    return static_cast<M&>(adopt(name, std::make_unique<M>(std::move(child))));
  }
  /// Registers a new parameter. Keep the result, and use it in ops as an array.
  Parameter add_parameter(const std::string& name, const GpuArray& initial);
  /// Shares the slot of another module's parameter. This ties weights, which is possible only while building a layer.
  Parameter add_parameter(const std::string& name, const Parameter& tied);
  /// Registers state that is saved, loaded and moved with the parameters, but not learned.
  Buffer add_buffer(const std::string& name, const GpuArray& initial);

 private:
  friend void soft_update(Module& target, const Module& source, double tau);
  friend struct Summary;

  struct Member;
  struct Slot;
  Module& adopt(const std::string& name, std::unique_ptr<Module> child);
  void check_name(const std::string& name, bool is_child = false) const;
  std::vector<Slot> slots() const;

  std::vector<Member> members_;
  bool training_ = true;
};

/// Sets each parameter of `target` to (1 - tau) * its value + tau * that of `source`, for tau from 0 to 1, and copies
/// the buffers. Names and shapes must match, as in load_state. It is never recorded. A target in halves would round
/// small steps away, and is a DTypeError unless tau is 0 or 1.
void soft_update(Module& target, const Module& source, double tau);

/// A table of the parameters and buffers, with their shapes and sizes. Frozen and tied ones are marked.
std::string summary(const Module& module);

/// A scope in which every module is in evaluation mode, for this thread alone.
class [[nodiscard]] Evaluating {
 public:
  /// It holds from here to the end of the enclosing block. Tapes still record: see NoTape.
  [[nodiscard]] Evaluating();
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;
  ~Evaluating();
};

/// A scope in which the named parameters read as these arrays, for this thread alone. Gradients flow into the arrays.
class [[nodiscard]] Substitute {
 public:
  /// `values` are by dotted name. KeyError for an unknown name, and ShapeError for another shape than the parameter's.
  [[nodiscard]] Substitute(const Module& module, const Fields& values);
  Substitute(const Substitute&) = delete;
  Substitute& operator=(const Substitute&) = delete;
  ~Substitute();
};

}  // namespace weft::nn
#pragma GCC visibility pop
