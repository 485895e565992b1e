# It needs nothing of the web but its port, so the native tests run it too.
vkc_library(vkc_webgpu vkc_device SOURCES connection.cpp encoder.cpp webgpu.cpp)

vkc_library(vkc_without_vulkan vkc_device SOURCES without_vulkan.cpp)
if(EMSCRIPTEN)
  install(FILES webgpu.js DESTINATION vkcompile)
  add_library(vkc_vulkan ALIAS vkc_without_vulkan)
  add_library(vkc_disassemble ALIAS vkc_without_vulkan)
  # It has its own optimisation level.
  set_source_files_properties(../core/device/lane_handlers.cpp TARGET_DIRECTORY vkc_device
                              PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()
