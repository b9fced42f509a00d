#pragma once

#include <culprit/isolate/framework.hpp>  // where this header has moved
