#include "core/trace/segment_cache.h"

#include "core/trace/record/heap.h"

namespace vkc {
namespace {

// Compiled functions share a site, and each has a recompile limit of its own. These bound the sum.
constexpr size_t kMaxSegmentsAtSite = 256;
constexpr size_t kMaxSites = 100'000;

}  // namespace

void Site::add(std::shared_ptr<Segment> segment) {
  segments.insert(segments.begin(), std::move(segment));
  if (segments.size() > kMaxSegmentsAtSite) segments.pop_back();
}

void Site::promote(size_t index) {
  const auto chosen = segments.begin() + static_cast<ptrdiff_t>(index);
  std::rotate(segments.begin(), chosen, chosen + 1);
}

std::shared_ptr<Site> SegmentCache::site(uint64_t variant, const std::vector<Frame>& frames) {
  uint64_t hash = variant;
  for (const Frame& frame : frames)
    hash = mix(hash, reinterpret_cast<uintptr_t>(&frame.instruction()));
  for (auto [at, end] = sites_.equal_range(hash); at != end; ++at) {
    if (at->second->variant == variant && at->second->frames == frames) return at->second;
  }
  if (sites_.size() == kMaxSites) clear();
  static uint64_t next_id = 0;
  return sites_.emplace(hash, std::make_shared<Site>(next_id++, variant, frames))->second;
}

// Releasing a segment can run Python code, which may come back here.
void SegmentCache::clear() { auto dropped = std::exchange(sites_, {}); }

std::vector<std::shared_ptr<Segment>> SegmentCache::all_segments() const {
  std::vector<std::shared_ptr<Segment>> all;
  for (const auto& [hash, site] : sites_)
    all.insert(all.end(), site->segments.begin(), site->segments.end());
  return all;
}

}  // namespace vkc
