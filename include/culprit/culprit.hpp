#pragma once

#include <culprit/backend/per_node.hpp>
#include <culprit/backend/run.hpp>
#include <culprit/backend/timing.hpp>
#include <culprit/compare/compare.hpp>
#include <culprit/graph/fusion.hpp>
#include <culprit/graph/partition.hpp>
#include <culprit/graph/plan.hpp>
#include <culprit/graph/split.hpp>
#include <culprit/hunt.hpp>
#include <culprit/judge/same_results.hpp>
#include <culprit/report/text.hpp>
#include <culprit/search/by_name.hpp>
#include <culprit/search/shrink.hpp>
#include <culprit/tensor/buffer.hpp>
