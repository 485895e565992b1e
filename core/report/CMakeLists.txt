find_package(nlohmann_json 3.11 CONFIG REQUIRED)
vkc_library(vkc_report nlohmann_json::nlohmann_json)
target_compile_definitions(vkc_report PRIVATE VKCOMPILE_VERSION="${PROJECT_VERSION}")
