#pragma once

#include <culprit/backend/per_node.hpp>  // where this header has moved
