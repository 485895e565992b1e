vkc_library(vkc_device vkc_kernel)

# The lane loops must vectorise, round as written, and reuse one register for several types.
set_source_files_properties(lane_handlers.cpp PROPERTIES COMPILE_OPTIONS
  "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=off;-fno-strict-aliasing")
