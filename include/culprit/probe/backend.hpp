#pragma once

#include <culprit/backend/backend.hpp>  // where this header has moved
