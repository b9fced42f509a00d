#pragma once

#include <culprit/judge/trial.hpp>  // where this header has moved
