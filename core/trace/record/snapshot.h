#pragma once

#include "core/trace/record/recorder.h"

namespace vkc {

// Completes the recorder's segment: its graph, and the tape that applies the effects and rebuilds
// the live frames, with every virtual object that they refer to.
void finish_segment(Recorder& r);

}  // namespace vkc
