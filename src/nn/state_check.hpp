// Saved states: nesting them by name, and checking one before any of it is loaded.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "weft/array/gpu_array.hpp"

namespace weft::nn {

// Adds the entries of `part` to `whole`, with the prefix before their names.
void put_under(const std::string& prefix, const Fields& part, Fields& whole);
// The reverse, which removes them from `whole`.
Fields take_under(const std::string& prefix, Fields& whole);

using ExpectedShapes = std::vector<std::pair<std::string, Shape>>;

// Lists, after `problem`, every entry that is missing or unexpected (KeyError) or of the wrong shape (ShapeError if
// that is all).
void check_state(const std::string& problem, const ExpectedShapes& expected, const Fields& state);

// An entry of one element that counts something. ValueError unless it is a whole number that can be counted on from.
Index read_count(const char* op, const Fields::value_type& entry);

}  // namespace weft::nn
