cmake_minimum_required(VERSION 3.22)
project(stile VERSION 0.1.0 LANGUAGES CXX)

option(STILE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(STILE_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/precompiled.cmake)
include(cmake/unity.cmake)
add_compile_options(-Wall -Wextra)

# The headers that NVRTC compiles kernels from travel inside the library.
file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS include/stile/layout/* include/stile/device/* include/stile/kernels/*)
set(c_library ${PROJECT_SOURCE_DIR}/src/runtime/compiler/c_library.cuh)
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_headers.cpp -DROOT=${PROJECT_SOURCE_DIR}/include
          "-DHEADERS=${device_headers}" -DC_LIBRARY=${c_library} -P ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${device_headers} ${c_library} cmake/embed_headers.cmake
  VERBATIM)

# So does the IR of the ops that are written in the tile language.
file(GLOB tile_kernels CONFIGURE_DEPENDS src/ops/tile_ops/exported/*.tile)
add_custom_command(
  OUTPUT embedded_tile_kernels.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_tile_kernels.cpp "-DKERNELS=${tile_kernels}"
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_tile_kernels.cmake
  DEPENDS ${tile_kernels} cmake/embed_tile_kernels.cmake
  VERBATIM)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "^src/cli/")
add_library(stile SHARED ${library_sources} embedded_headers.cpp embedded_tile_kernels.cpp)
target_include_directories(stile PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_compile_features(stile PUBLIC cxx_std_20)
# The simulator's results must not depend on whether the host fuses a multiply and an add.
target_compile_options(stile PRIVATE -ffp-contract=off -fno-semantic-interposition)
target_link_libraries(stile PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads
                                    ${CMAKE_DL_LIBS})
target_precompile_headers(stile PRIVATE ${common_headers})
include(cmake/exports.cmake)
stile_join_folders(stile ${library_sources})
add_library(stile::stile ALIAS stile)

# For kernels built ahead of time by nvcc, which need no library.
add_library(stile_headers INTERFACE)
target_include_directories(stile_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(stile_headers INTERFACE cxx_std_20)
# CMake knows cuda_std_20 for nvcc only from 3.25.2 on.
target_compile_options(stile_headers INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
set_target_properties(stile_headers PROPERTIES EXPORT_NAME headers)
add_library(stile::headers ALIAS stile_headers)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(stile_cli ${cli_sources})
set_target_properties(stile_cli PROPERTIES OUTPUT_NAME stile EXPORT_NAME cli)
target_include_directories(stile_cli PRIVATE src)
target_link_libraries(stile_cli PRIVATE stile CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)
# CLI11 is large, and parses one line.
set_source_files_properties(src/cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                        COMPILE_DEFINITIONS STILE_VERSION="${PROJECT_VERSION}")

include(cmake/install.cmake)
if(STILE_PYTHON)
  add_subdirectory(python)
endif()
if(STILE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
