#pragma once

#include <culprit/backend/run.hpp>  // where this header has moved
