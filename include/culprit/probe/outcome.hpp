#pragma once

#include <culprit/judge/outcome.hpp>  // where this header has moved
