find_package(Catch2 3 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(vkc_tests ${sources})
target_include_directories(vkc_tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(vkc_tests PRIVATE Catch2::Catch2WithMain vkc_passes vkc_vulkan vkc_webgpu vkc_disassemble)
