add_subdirectory(builtin)

nanobind_add_module(_engine NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS module.cpp)
target_link_libraries(_engine PRIVATE vkc_trace vkc_bridge vkc_builtin vkc_device vkc_vulkan vkc_webgpu vkc_disassemble)
target_compile_definitions(_engine PRIVATE VKCOMPILE_VERSION="${PROJECT_VERSION}")
install(TARGETS _engine LIBRARY DESTINATION vkcompile)

# The build folder gets a whole package, whose Python files are links to the sources.
set(package "${CMAKE_CURRENT_BINARY_DIR}/vkcompile")
set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
if(NOT SKBUILD)
  file(GLOB entries CONFIGURE_DEPENDS vkcompile/[a-z]* vkcompile/_[a-z]* vkcompile/__*__.py)
  file(MAKE_DIRECTORY "${package}")
  foreach(entry ${entries})
    cmake_path(GET entry FILENAME name)
    file(CREATE_LINK "${entry}" "${package}/${name}" SYMBOLIC)
  endforeach()
endif()
