#pragma once

#include <culprit/resume/work_folder.hpp>  // where this header has moved
