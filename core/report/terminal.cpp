#include "core/report/terminal.h"

#include <algorithm>
#include <format>

namespace vkc {
namespace {

// The bytes of the first `count` code points.
std::string_view prefix(std::string_view text, int count) {
  const auto is_past = [&](unsigned char byte) { return (byte & 0xC0) != 0x80 && count-- == 0; };
  return {text.begin(), std::ranges::find_if(text, is_past)};
}

char32_t decode(std::string_view character) {
  const auto first = static_cast<unsigned char>(character[0]);
  char32_t code =
      character.size() == 1 ? first : first & (0x7FU >> std::min<size_t>(character.size(), 7));
  for (const unsigned char byte : character.substr(1)) code = (code << 6) | (byte & 0x3FU);
  return code;
}

bool steers_terminal(char32_t code) {
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders;
}

// std::format pads by display width, so the padding tells how many columns the text takes.
size_t display_width(std::string_view text) {
  const size_t field = (2 * text.size()) + 1;
  return field + text.size() - std::formatted_size("{:{}}", text, field);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = prefix(text, 1);
    text.remove_prefix(character.size());
    const char32_t code = decode(character);
    if (code == '\t') {
      shown += "    ";
    } else if (code == '\n') {
      shown += "\\n";
    } else if (steers_terminal(code)) {
      shown += std::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      shown += character;
    }
  }
  return shown;
}

std::string carets(const StackEntry& frame) {
  const size_t start = display_width(printable(prefix(frame.source, frame.column)));
  const size_t end = display_width(printable(prefix(frame.source, frame.end_column)));
  return end > start ? std::string(start, ' ') + std::string(end - start, '^') : "";
}

}  // namespace vkc
