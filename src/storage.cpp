#include <culprit/guard/detail/metrics.ipp>
#include <culprit/isolate/detail/isolation.ipp>
#include <culprit/repro/detail/label.ipp>
#include <culprit/resume/detail/work_folder.ipp>
#include <culprit/store/detail/store.ipp>
