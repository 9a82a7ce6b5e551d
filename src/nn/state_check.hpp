// Saved states: nesting them by name, and checking one before any of it is loaded.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "weft/array/gpu_array.hpp"

namespace weft::nn {

// Adds the entries of `part` to `whole`, with the prefix before their names.
void insert_with_prefix(const std::string& prefix, const Fields& part, Fields& whole);
// Removes the entries that have the prefix from `whole`, and returns them without it.
Fields extract_with_prefix(const std::string& prefix, Fields& whole);

using ExpectedShapes = std::vector<std::pair<std::string, Shape>>;

// Lists, after `problem`, every entry that is missing or unexpected (KeyError) or of the wrong shape (ShapeError if
// that is all).
void check_state(const std::string& problem, const ExpectedShapes& expected, const Fields& state);

// The value of a one-element entry that is a count. ValueError unless it is a whole number from 0 and below 2^53.
Index read_count(const char* op, const Fields::value_type& entry);

}  // namespace weft::nn
