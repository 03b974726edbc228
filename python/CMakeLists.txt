find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no nanobind; run `pip install nanobind`, or pass -DSTILE_PYTHON=OFF")
endif()

# The package is put together in build/python/stile, so that PYTHONPATH=build/python imports it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/stile)

file(GLOB binding_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN stile ${binding_sources})
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(_core PRIVATE STILE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE stile fmt::fmt-header-only)
target_link_options(_core PRIVATE LINKER:--wrap=__gxx_personality_v0) # see src/gil.cpp
target_precompile_headers(_core PRIVATE <nanobind/nanobind.h> ${common_headers})
# nanobind optimises for size, which suits all but the files that every warm call runs through.
set_source_files_properties(src/arrays.cpp src/dlpack.cpp src/tile_arguments.cpp src/tile_kernel.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2> SKIP_PRECOMPILE_HEADERS ON)

file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} stile/*.py stile/py.typed)
foreach(file ${package_files})
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${file} DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${file}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${file})
  list(APPEND copies ${CMAKE_CURRENT_BINARY_DIR}/${file})
endforeach()
add_custom_target(python_package ALL DEPENDS _core ${copies})

# The stubs come from the bindings' own signatures and docstrings.
nanobind_add_stub(python_stubs MODULE stile._core RECURSIVE INCLUDE_PRIVATE OUTPUT_PATH ${package}
                  OUTPUT ${package}/_core/__init__.pyi PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core ${copies})
add_dependencies(python_package python_stubs)

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS _core DESTINATION stile)
  install(DIRECTORY ${package}/_core DESTINATION stile)
endif()
