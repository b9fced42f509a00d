#include <culprit/graph/index.ipp>
#include <culprit/probe/prober.ipp>
#include <culprit/report/conclude.ipp>
#include <culprit/report/text.ipp>
#include <culprit/search/adaptive.ipp>
