cmake_minimum_required(VERSION 3.26)
project(vkcompile VERSION 0.1.0 LANGUAGES CXX)

option(VKCOMPILE_TESTS "Build the C++ tests and benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(EMSCRIPTEN)
  include(runtime_web/pyodide.cmake)
else()
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
  set(native_folders runtime_native)
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
nanobind_build_library(nanobind-static AS_SYSINCLUDE)

# Makes a library of the sources under the current folder, or of those after SOURCES, linked to the
# given targets.
function(vkc_library name)
  cmake_parse_arguments(arg "" "" SOURCES ${ARGN})
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  target_link_libraries(${name} PUBLIC ${arg_UNPARSED_ARGUMENTS})
  if(EMSCRIPTEN)
    target_precompile_headers(${name} REUSE_FROM vkc_standard_headers)
  endif()
endfunction()

# In dependency order: a folder links only to those before it.
foreach(folder core/graph core/kernel core/device shaders core/passes core/ops core/autodiff core/report
               core/trace ${native_folders} runtime_web python/bridge python)
  add_subdirectory(${folder})
endforeach()

if(VKCOMPILE_TESTS)
  add_subdirectory(tests/cpp EXCLUDE_FROM_ALL)
  add_subdirectory(bench)
endif()

# What pip would install as the console script, for use from the build folder.
file(GENERATE OUTPUT bin/vkcompile
     CONTENT "#!/usr/bin/env python\nfrom vkcompile.cli import main\n\nraise SystemExit(main())\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
