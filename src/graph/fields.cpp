#include "graph/fields.hpp"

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

FeaturedGraph as_data(const char* op, const FeaturedGraph& data, Device device,
                      GpuArray (*keep)(const char* op, const GpuArray& field)) {
  const auto kept = [&](const GpuArray& field) { return keep(op, field); };
  return {data.graph().to(device), map_fields(data.node_fields(), kept), map_fields(data.edge_fields(), kept),
          map_fields(data.graph_fields(), kept)};
}

Fields fields_on(const Fields& fields, Device device) {
  return map_fields(fields, [&](const GpuArray& field) { return field.to(device); });
}

Fields gather_fields(const Fields& fields, const GpuArray& rows) {
  return map_fields(fields, [&](const GpuArray& field) { return gather(field, rows); });
}

}  // namespace weft
