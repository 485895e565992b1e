find_package(SPIRV-Headers REQUIRED)
vkc_library(vkc_kernel)
target_link_libraries(vkc_kernel PRIVATE SPIRV-Headers::SPIRV-Headers)
# Folded constants are the same on every processor.
target_compile_options(vkc_kernel PRIVATE -ffp-contract=off)
