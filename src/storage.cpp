#include <culprit/guard/metrics.ipp>
#include <culprit/probe/isolation.ipp>
#include <culprit/probe/work_folder.ipp>
#include <culprit/repro/label.ipp>
#include <culprit/store/store.ipp>
