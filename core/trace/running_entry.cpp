#include "core/trace/running_entry.h"

#include <stdexcept>

namespace vkc {

RunningEntry::RunningEntry(nb::handle entry)
    : entry_(entry),
      first_node_(outer_ != nullptr
                      ? outer_->first_node_
                      : checked(PyObject_CallNoArgs(known<"training.next_node_number">()))) {
  innermost_ = this;
}

const RunningEntry& RunningEntry::running() {
  if (innermost_ == nullptr) throw std::logic_error("no compiled call is running");
  return *innermost_;
}

}  // namespace vkc
