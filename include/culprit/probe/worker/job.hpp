#pragma once

#include <culprit/isolate/detail/job.hpp>  // where this header has moved
