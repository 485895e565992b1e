#pragma once

#include <memory>
#include <unordered_map>

#include "core/trace/segment.h"

namespace vkc {

// The segments that begin at one position of the whole frame stack, most recently used first.
struct Site {
  uint64_t id;
  uint64_t variant;
  std::vector<Frame> frames;
  std::vector<std::shared_ptr<Segment>> segments;

  void add(std::shared_ptr<Segment> segment);
  void promote(size_t index);
};

class SegmentCache {
 public:
  // `variant` tells apart calls that must not share segments, or are unlikely to.
  std::shared_ptr<Site> site(uint64_t variant, const std::vector<Frame>& frames);
  void clear();
  std::vector<std::shared_ptr<Segment>> all_segments() const;

 private:
  std::unordered_multimap<uint64_t, std::shared_ptr<Site>> sites_;
};

}  // namespace vkc
