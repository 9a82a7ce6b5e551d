// Named arrays of a graph. In messages, `owner` is the op or the part of a graph, and `kind` is node, edge or graph.
#pragma once

#include <string>
#include <string_view>

#include "weft/array/gpu_array.hpp"
#include "weft/graph/featured_graph.hpp"

namespace weft {

void check_field_rows(std::string_view owner, const char* kind, const Fields& fields, Index rows);
GpuArray find_field(std::string_view owner, const char* kind, const Fields& fields, const std::string& name);

template <class Change>
Fields map_fields(Fields fields, const Change& change) {
  for (auto& entry : fields) entry.second = change(entry.second);
  return fields;
}

// The fields as a graph keeps them. A tape then refuses to take a Parameter among them for a constant.
void mark_parameters(Fields& fields);
// For a loader: raw::refuse_parameter of each field.
void refuse_parameters(const char* op, const Fields& fields);
void refuse_parameters(const char* op, const FeaturedGraph& data);

Fields fields_on(const Fields& fields, Device device);
Fields gather_fields(const Fields& fields, const GpuArray& rows);

// A map with an entry added or replaced.
template <class Map>
Map with_entry(Map map, const typename Map::key_type& key, const typename Map::mapped_type& value) {
  map.insert_or_assign(key, value);
  return map;
}

}  // namespace weft
