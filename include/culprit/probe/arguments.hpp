#pragma once

#include <culprit/backend/arguments.hpp>  // where this header has moved
