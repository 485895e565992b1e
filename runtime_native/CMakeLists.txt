find_package(VulkanHeaders REQUIRED)
find_package(SPIRV-Tools REQUIRED)
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)

# The loader is opened at run time, so nothing links it.
vkc_library(vkc_vulkan vkc_device
  SOURCES buffer_cache.cpp context.cpp instance.cpp runner.cpp vma.cpp vulkan.cpp)
target_link_libraries(vkc_vulkan PRIVATE Vulkan::Headers ${CMAKE_DL_LIBS})
target_include_directories(vkc_vulkan SYSTEM PRIVATE "${VMA_INCLUDE_DIR}")
target_compile_definitions(vkc_vulkan PRIVATE
  VK_NO_PROTOTYPES VULKAN_HPP_DISPATCH_LOADER_DYNAMIC=1 VULKAN_HPP_NO_CONSTRUCTORS
  VULKAN_HPP_NO_SETTERS VULKAN_HPP_NO_SPACESHIP_OPERATOR
  VMA_STATIC_VULKAN_FUNCTIONS=0 VMA_DYNAMIC_VULKAN_FUNCTIONS=1 VMA_VULKAN_VERSION=1001000
  VMA_STATS_STRING_ENABLED=0)

vkc_library(vkc_disassemble SOURCES disassemble.cpp)
target_link_libraries(vkc_disassemble PRIVATE SPIRV-Tools)
