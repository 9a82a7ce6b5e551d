#pragma once

// The library exports what its public headers declare. This marks the few private names that the CUDA module,
// weft::distributed or a test needs as well.
#define WEFT_EXPORT __attribute__((visibility("default")))
