// The one line that sets up a xeus-cling notebook: it loads the library, includes all of it, and teaches the kernel to
// show Weft's values. See docs/notebooks.md. In a compiled program it is the same as weft/weft.hpp.
#pragma once

#include "weft/display/cell_runner.hpp"
#include "weft/display/cells.hpp"
#include "weft/weft.hpp"

#ifdef __CLING__

#pragma cling load("libweft.so")

#include <iostream>
#include <sstream>
#include <xcpp/xdisplay.hpp>

namespace weft {
namespace detail {

template <class Shown>
nlohmann::json mime_bundle(const char* type, const Shown& shown) {
  nlohmann::json bundle;
  bundle[type] = shown.markup;
  bundle["text/plain"] = shown.text;
  return bundle;
}

inline std::string running_cell() { return xeus::get_interpreter().parent_header().at("msg_id").get<std::string>(); }

inline void show_in_cell(const Svg& picture, const std::string& id, bool replaces) {
  nlohmann::json transient;
  transient["display_id"] = id;
  const auto publish = replaces ? &xeus::xinterpreter::update_display_data : &xeus::xinterpreter::display_data;
  (xeus::get_interpreter().*publish)(mime_bundle("image/svg+xml", picture), nlohmann::json::object(), transient);
}

inline const bool notebook_is_attached = (attach_notebook({running_cell, show_in_cell}), CellRunner::install());

}  // namespace detail

/// How the kernel shows a cell's last value.
inline nlohmann::json mime_bundle_repr(const Svg& picture) { return detail::mime_bundle("image/svg+xml", picture); }
inline nlohmann::json mime_bundle_repr(const Html& page) { return detail::mime_bundle("text/html", page); }
inline nlohmann::json mime_bundle_repr(const GpuArray& array) { return mime_bundle_repr(to_html(array)); }
inline nlohmann::json mime_bundle_repr(const Arrays& arrays) {
  Html all;
  for (const GpuArray& array : arrays) {
    const Html one = to_html(array);
    all.markup += one.markup;
    all.text += one.text + '\n';
  }
  return mime_bundle_repr(all);
}
inline nlohmann::json mime_bundle_repr(const Fields& arrays) { return mime_bundle_repr(to_html(arrays)); }
inline nlohmann::json mime_bundle_repr(const FeaturedGraph& data) { return mime_bundle_repr(to_html(data)); }
inline nlohmann::json mime_bundle_repr(const Graph& graph) { return mime_bundle_repr(to_html(graph)); }
inline nlohmann::json mime_bundle_repr(const Parameter& parameter) {
  const NoTape unrecorded;
  return mime_bundle_repr(parameter.value());
}
inline nlohmann::json mime_bundle_repr(const Shape& shape) { return xcpp::detail::mime_bundle_repr_via_sstream(shape); }
inline nlohmann::json mime_bundle_repr(DType dtype) { return xcpp::detail::mime_bundle_repr_via_sstream(dtype); }
inline nlohmann::json mime_bundle_repr(Device device) { return xcpp::detail::mime_bundle_repr_via_sstream(device); }
inline nlohmann::json mime_bundle_repr(const GradcheckReport& report) {
  return xcpp::detail::mime_bundle_repr_via_sstream(report.passed ? "passed" : report.message);
}
inline nlohmann::json mime_bundle_repr(const Profile& profile) {
  return xcpp::detail::mime_bundle_repr_via_sstream(profile);
}

/// Shows a value from the middle of a cell, after what has been printed.
template <class T>
void display(const T& value) {
  std::cout.flush();
  xcpp::display(value);
}

namespace nn {

/// Any model. The attribute breaks the tie with the kernel's own template, which takes every type.
template <class Model, std::enable_if_t<std::is_base_of_v<Module, Model>, int> = 0>
__attribute__((enable_if(true, ""))) nlohmann::json mime_bundle_repr(const Model& model) {
  return weft::mime_bundle_repr(to_html(model));
}

}  // namespace nn
}  // namespace weft

// The kernel turns assert off, and the standard one would end it with all the notebook's state.
#undef NDEBUG
#undef assert
#define assert(...) ((__VA_ARGS__) ? void() : throw std::logic_error("assert: this is false: " #__VA_ARGS__))

#endif
