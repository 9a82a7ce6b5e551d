#include <algorithm>

#include "autodiff/precision.hpp"
#include "base/pluralize.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/mirrors.hpp"
#include "weft/core.hpp"
#include "weft/onnx.hpp"

namespace weft::onnx {
namespace {

// ONNX allows any name, and the same one in two branches.
std::string name_for_module(std::string name, std::set<std::string>& taken) {
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '.' && (i == 0 || i + 1 == name.size() || name[i - 1] == '.')) name[i] = '_';
  }
  while (!taken.insert(name).second) name += fmt::format("_{}", taken.size());
  return name;
}

std::string text_of_extents(const Integers& extents) {
  std::string text;
  for (const Index extent : extents)
    text.append(text.empty() ? "" : ", ").append(extent < 0 ? "any" : std::to_string(extent));
  return '(' + text + ')';
}

void check_input(const Input& input, const GpuArray& x, Device device) {
  const bool is_float = is_floating(input.dtype);
  if (is_floating(x.dtype()) != is_float || (!is_float && promote_types(x.dtype(), input.dtype) != input.dtype))
    fail<DTypeError>("onnx::Model: the input '{}' must be {}{}, not {}", input.name, input.dtype,
                     is_float ? " or another float" : "", x.dtype());
  if (is_float && x.device() != device)
    fail<DeviceError>("onnx::Model: the input '{}' is on {}, but the model is on {}", input.name, x.device(), device);
  const auto fits = [](Index declared, Index given) { return declared < 0 || declared == given; };
  if (const Shape shape = x.shape(); input.extents && !std::ranges::equal(*input.extents, shape, fits)) {
    fail<ShapeError>(
        "onnx::Model: the input '{}' has shape {}, but the file says {}; export an axis as dynamic if it varies",
        input.name, shape, text_of_extents(*input.extents));
  }
}

// What a buffer had in the file, wherever Module::to has only rounded it to a half. Exporters keep a mask's -3.4e38 and
// an epsilon in such buffers, and a half turns them into -inf and 0.
GpuArray unrounded(const GpuArray& buffer, const GpuArray& in_file) {
  return where(buffer == in_file.to(buffer.dtype()), in_file, buffer);
}

}  // namespace

struct Model::Loaded {
  struct Weight {
    onnx::Slot slot;
    DType declared;
    std::variant<Parameter, nn::Buffer> holder;
    std::optional<GpuArray> in_file = {};  // of a buffer that is read on the host
  };

  Setting setting_for(const Arrays& inputs, const Arrays& weight_values, bool training) const;
  Value placed(onnx::Slot slot, const GpuArray& constant, const Setting& setting) const;
  Value value_of(const Weight& weight, const GpuArray& held, const Setting& setting) const;

  Program program;  // whose stored values are the constants alone
  std::vector<Weight> weights = {};
  Mirrors mirrors = {};
};

// The device is that of the weights, or else of the first float input, or else of the first input.
Setting Model::Loaded::setting_for(const Arrays& inputs, const Arrays& weight_values, bool training) const {
  std::optional<Device> device;
  std::optional<DType> real;
  const auto note = [&](const GpuArray& x, DType declared) {
    if (!is_floating(x.dtype())) return;
    device = device.value_or(x.device());
    if (declared == DType::float32) real = promote_types(real.value_or(x.dtype()), x.dtype());
  };
  for (std::size_t i = 0; i < weights.size(); ++i) note(weight_values[i], weights[i].declared);
  for (std::size_t i = 0; i < inputs.size(); ++i) note(inputs[i], program.inputs[i].dtype);
  if (!device) device = inputs.empty() ? default_device() : inputs.front().device();
  return {program.opset, *device, real.value_or(DType::float32), training};
}

Value Model::Loaded::placed(onnx::Slot slot, const GpuArray& constant, const Setting& setting) const {
  const bool on_host = constant.size() <= most_host_elements;
  return {mirrors.get(slot, constant, on_host ? Device::cpu() : setting.device), on_host};
}

Value Model::Loaded::value_of(const Weight& weight, const GpuArray& held, const Setting& setting) const {
  Value value = std::holds_alternative<Parameter>(weight.holder) ? Value{held} : placed(weight.slot, held, setting);
  if (weight.in_file && is_half(held.dtype()) && held.dtype() != weight.declared)
    value.array = unrounded(value.array, *weight.in_file);
  return {converted(std::move(value.array), setting.in_use(weight.declared)), value.on_host};
}

Model::Model(const std::string& path) {
  const auto loaded = std::make_shared<Loaded>();
  Program& program = loaded->program = read_program(path);
  remove_sequences(program);
  check_ops(program);
  assign_roles(program);
  replace_idioms(program);
  plan_lifetimes(program);  // so that the nodes which idioms replaced do not count as readers
  group_messages(program);
  plan_lifetimes(program);

  std::set<std::string> taken;
  for (Stored& stored : std::exchange(program.stored, {})) {
    if (stored.role == Stored::Role::constant) {
      program.stored.push_back(std::move(stored));
      continue;
    }
    const std::string name = name_for_module(stored.name, taken);
    const GpuArray in_file = std::exchange(stored.value, {}), value = raw::transfer(in_file, default_device());
    if (stored.role == Stored::Role::parameter) {
      loaded->weights.push_back({stored.slot, value.dtype(), add_parameter(name, value)});
    } else {
      loaded->weights.push_back({stored.slot, value.dtype(), add_buffer(name, value)});
      if (in_file.size() <= most_host_elements) loaded->weights.back().in_file = in_file;
    }
  }
  loaded_ = loaded;
}

std::vector<std::string> Model::input_names() const {
  std::vector<std::string> names;
  for (const Input& input : loaded_->program.inputs) names.push_back(input.name);
  return names;
}

std::vector<std::string> Model::output_names() const { return loaded_->program.output_names; }

Arrays Model::operator()(const Arrays& inputs) const {
  const Program& program = loaded_->program;
  if (inputs.size() != program.inputs.size()) {
    std::string names;
    for (const std::string& name : input_names()) names.append(" '").append(name).append("'");
    fail<ValueError>("onnx::Model: it got {}, but the model takes {}:{}", pluralize(inputs.size(), "input"),
                     program.inputs.size(), names);
  }
  Arrays weights;
  for (const Loaded::Weight& weight : loaded_->weights)
    weights.push_back(std::visit([](const auto& holder) { return holder.value(); }, weight.holder));
  const Setting setting = loaded_->setting_for(inputs, weights, training());

  std::vector<Value> values(program.slots);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = program.inputs[i];
    check_input(input, inputs[i], setting.device);
    values[input.slot] = {inputs[i].to(setting.device).to(setting.in_use(input.dtype))};
  }
  for (std::size_t i = 0; i < weights.size(); ++i)
    values[loaded_->weights[i].slot] = loaded_->value_of(loaded_->weights[i], weights[i], setting);
  for (const Stored& constant : program.stored) {
    Value& value = values[constant.slot] = loaded_->placed(constant.slot, constant.value, setting);
    value.array = converted(std::move(value.array), setting.in_use(constant.value.dtype()));
  }

  Arrays outputs;
  for (const Value& output : run_block(program.main, setting, values)) {
    const GpuArray y = output.array.to(setting.device);
    outputs.push_back(y.dtype() == DType::float32 ? converted(y, setting.real) : y);
  }
  return outputs;
}

}  // namespace weft::onnx
