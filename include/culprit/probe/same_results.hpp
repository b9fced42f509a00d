#pragma once

#include <culprit/judge/same_results.hpp>  // where this header has moved
