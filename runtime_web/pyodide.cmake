# Under Emscripten, this takes the place of find_package(Python).
set(HOST_PYTHON_HEADERS "" CACHE PATH "include/python3.N of a host Python of Pyodide's version")
string(REGEX MATCH "3\\.[0-9]+$" Python_VERSION "${HOST_PYTHON_HEADERS}")
string(REPLACE . "" version_tag ${Python_VERSION})
set(SKBUILD_SOABI cpython-${version_tag}-wasm32-emscripten)
set(SKBUILD_SOSABI "")
set(Python_INCLUDE_DIRS "${PROJECT_BINARY_DIR}/python-headers")
if(NOT EXISTS "${Python_INCLUDE_DIRS}/pyconfig.h")
  execute_process(COMMAND node "${CMAKE_CURRENT_LIST_DIR}/python_headers.mjs" ${version_tag}
                          "${HOST_PYTHON_HEADERS}" "${Python_INCLUDE_DIRS}" COMMAND_ERROR_IS_FATAL ANY)
endif()
add_library(Python::Module INTERFACE IMPORTED)
target_include_directories(Python::Module INTERFACE "${Python_INCLUDE_DIRS}")

# DLPack is one header, but its package insists on the host's pointer size.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h PATHS /include REQUIRED)
add_library(dlpack::dlpack INTERFACE IMPORTED)
target_include_directories(dlpack::dlpack INTERFACE "${DLPACK_INCLUDE_DIR}")
file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/dlpack-config.cmake")

set_property(GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS TRUE)
set(abi -fwasm-exceptions -sSUPPORT_LONGJMP=wasm -msimd128)
add_compile_options(${abi})
# Above -O1, linking would run Binaryen, whose conda-forge build is too old for it.
add_link_options(${abi} -O1 -sSIDE_MODULE=2 -sEXPORTED_FUNCTIONS=_PyInit__engine)

# Parsing the standard library once saves a good part of the build's time.
set(standard_headers "${PROJECT_BINARY_DIR}/standard_headers.cpp")
file(CONFIGURE OUTPUT "${standard_headers}" CONTENT "")
add_library(vkc_standard_headers OBJECT "${standard_headers}")
target_precompile_headers(vkc_standard_headers PRIVATE
  <algorithm> <cmath> <format> <functional> <map> <memory> <mutex> <numeric> <optional> <ranges>
  <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)
