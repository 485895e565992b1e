#include "core/trace/record/models/models.h"

namespace vkc {

void add_late_number_models(ModelTable& /*table*/) {}

}  // namespace vkc
