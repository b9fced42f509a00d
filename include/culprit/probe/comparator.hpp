#pragma once

#include <culprit/judge/comparator.hpp>  // where this header has moved
