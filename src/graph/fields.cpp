#include "graph/fields.hpp"

#include "array/raw.hpp"
#include "autodiff/marks.hpp"
#include "base/fail.hpp"
#include "base/names.hpp"
#include "weft/autodiff/ops/indexing.hpp"

namespace weft {

void check_field_rows(std::string_view owner, const char* kind, const Fields& fields, Index rows) {
  for (const auto& [name, field] : fields) {
    if (field.ndim() == 0 || field.size(0) != rows) {
      fail<ShapeError>("{0}: {1} field '{2}' has shape {3}, but needs a row for each of the {4} {1}s", owner, kind,
                       name, field.shape(), rows);
    }
  }
}

GpuArray find_field(std::string_view owner, const char* kind, const Fields& fields, const std::string& name) {
  const auto found = fields.find(name);
  if (found == fields.end()) {
    fail<KeyError>("{0}: there is no {1} field '{2}'; the {1} fields are: {3}", owner, kind, name,
                   quoted_names(fields));
  }
  return found->second;
}

void mark_parameters(Fields& fields) {
  for (auto& entry : fields) entry.second = detail::marked_as_field(entry.second);
}

void refuse_parameters(const char* op, const Fields& fields) {
  for (const auto& entry : fields) raw::refuse_parameter(op, entry.second);
}

void refuse_parameters(const char* op, const FeaturedGraph& data) {
  for (const Fields* fields : {&data.node_fields(), &data.edge_fields(), &data.graph_fields()})
    refuse_parameters(op, *fields);
}

Fields fields_on(const Fields& fields, Device device) {
  return map_fields(fields, [&](const GpuArray& field) { return field.to(device); });
}

Fields gather_fields(const Fields& fields, const GpuArray& rows) {
  return map_fields(fields, [&](const GpuArray& field) { return gather(field, rows); });
}

}  // namespace weft
