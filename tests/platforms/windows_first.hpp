#pragma once

// clang-format off
#include <windows.h>
// clang-format on

// libstdc++ and MinGW leave these out for C++, and Microsoft's headers do not.
#ifndef min
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif
#define small char

#include <culprit/compare/compare.hpp>
#include <culprit/culprit.hpp>
#include <culprit/find_slow.hpp>
#include <culprit/pair/find_between.hpp>
#include <culprit/report/bodies.hpp>
#include <culprit/report/dot.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <culprit/report/terminal.hpp>
#include <culprit/tensor/npy.hpp>
