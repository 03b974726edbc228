# Each dependency is the system's package when there is one, and otherwise a pinned download.
include(FetchContent)

macro(stile_dependency package version debian_package repository tag)
  find_package(${package} ${version} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed (on Debian, ${debian_package}); fetching ${repository} ${tag}")
    # A SOURCE_SUBDIR that does not exist leaves adding the project to us, so that none of it is installed with Stile.
    FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
                         SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${package})
    string(TOLOWER ${package} content)
    add_subdirectory(${${content}_SOURCE_DIR} ${${content}_BINARY_DIR} EXCLUDE_FROM_ALL)
  endif()
endmacro()

stile_dependency(fmt 9 libfmt-dev fmtlib/fmt 10.2.1)
stile_dependency(nlohmann_json 3.10 nlohmann-json3-dev nlohmann/json v3.11.3)
stile_dependency(CLI11 2 libcli11-dev CLIUtils/CLI11 v2.4.2)
if(STILE_TESTS)
  stile_dependency(GTest "" libgmock-dev google/googletest v1.14.0)
endif()

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
