#pragma once

#include <culprit/search/report.hpp>  // where this header has moved
