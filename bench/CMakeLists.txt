add_executable(vkc_fma_peak fma_peak.cpp)
target_link_libraries(vkc_fma_peak PRIVATE vkc_vulkan vkc_kernel)
set_target_properties(vkc_fma_peak PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
