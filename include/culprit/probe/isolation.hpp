#pragma once

#include <culprit/isolate/isolation.hpp>  // where this header has moved
