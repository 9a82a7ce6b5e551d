// What nearly every test needs.
#pragma once

#include <gtest/gtest.h>

#include "support/arrays.hpp"
#include "support/data.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scopes.hpp"
#include "weft/core.hpp"
