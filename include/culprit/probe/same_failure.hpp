#pragma once

#include <culprit/judge/same_failure.hpp>  // where this header has moved
