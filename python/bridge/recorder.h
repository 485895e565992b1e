#pragma once

#include <memory>

#include "python/bridge/call.h"

namespace vkc::bridge {

std::unique_ptr<GraphRecorder> make_recorder(Symbols& symbols, std::shared_ptr<Device> device,
                                             std::shared_ptr<Mispredictions> mispredictions);

}  // namespace vkc::bridge
