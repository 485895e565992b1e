find_package(SPIRV-Headers REQUIRED)
vkc_library(vkc_kernel)
target_link_libraries(vkc_kernel PRIVATE SPIRV-Headers::SPIRV-Headers)
