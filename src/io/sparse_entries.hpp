#pragma once

#include "weft/io/sparse_matrix.hpp"

namespace weft {

// ShapeError or IndexError, in the name of `op`, unless each entry has a value and a place within the matrix.
void check_entries(const char* op, const SparseMatrix& matrix);

}  // namespace weft
