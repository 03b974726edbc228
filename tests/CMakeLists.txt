# One program for each folder that holds *_test.cpp files: tests/sim becomes sim_test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${test_sources})
  get_filename_component(folder ${source} DIRECTORY)
  string(REPLACE "/" "_" program "${folder}_test")
  if(NOT TARGET ${program})
    add_executable(${program})
    target_include_directories(${program} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
    target_compile_definitions(${program} PRIVATE STILE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    # Test code is large and runs once, so optimising it costs more than it saves.
    target_compile_options(${program} PRIVATE -O0)
    target_link_libraries(${program} PRIVATE stile fmt::fmt-header-only nlohmann_json::nlohmann_json GTest::gmock_main)
    if(first_program)
      target_precompile_headers(${program} REUSE_FROM ${first_program})
    else()
      target_precompile_headers(${program} PRIVATE <gmock/gmock.h> ${common_headers})
      set(first_program ${program})
    endif()
    add_test(NAME ${program} COMMAND ${program})
  endif()
  target_sources(${program} PRIVATE ${source})
endforeach()

target_sources(stress_test PRIVATE stress/jobs.cpp)

option(STILE_FUZZ "Build the libFuzzer programs, which needs clang" OFF)
if(STILE_FUZZ)
  add_subdirectory(fuzz)
endif()

# The driver's declarations are held against the real ones when those are at hand.
find_path(CUDA_H_FOLDER cuda.h HINTS ${PROJECT_SOURCE_DIR}/build/cuda ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_H_FOLDER)
  target_include_directories(runtime_test SYSTEM PRIVATE ${CUDA_H_FOLDER})
endif()

# Installs Stile, then builds and runs a project that knows only the installed package.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/install/prefix)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME installed_package
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/install install/build
                 --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${prefix}
                 -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} --test-command consumer)
add_test(NAME installed_command COMMAND ${prefix}/${CMAKE_INSTALL_BINDIR}/stile doctor)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(installed_package installed_command PROPERTIES FIXTURES_REQUIRED installed)
# An installed Stile does not see the link to NVIDIA's wheels that `make` may have left in the build folder.
set_tests_properties(installed_package installed_command PROPERTIES ENVIRONMENT CUDA_PATH=${PROJECT_SOURCE_DIR}/build/cuda)
