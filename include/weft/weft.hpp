// All of Weft, except the opt-in bridges and weft::distributed.
#pragma once

#include "weft/core.hpp"
#include "weft/graph/featured_graph.hpp"
#include "weft/graph/graph.hpp"
#include "weft/graph/readers.hpp"
#include "weft/graph/sparse_ops.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/table.hpp"
#include "weft/nn/adam.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/dropout.hpp"
#include "weft/nn/gat_conv.hpp"
#include "weft/nn/gradcheck.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/losses.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/recurrent.hpp"
