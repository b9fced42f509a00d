#pragma once

#include <culprit/adapt/onnx/detail/external_data.hpp>  // where this header has moved
