# What libstile exports, and under which symbol versions. The C API never breaks, so its version and the SONAME stay.
# C++ structs grow, so each release has a version of its own, and the loader refuses a program built for another.
set(exports ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT [[
STILE_1 { global: stile_*; local: *; };
STILE_CXX_@PROJECT_VERSION@ {
  global:
    _ZN5stile*; _ZN[KOR]5stile*; _ZNK[OR]5stile*;                               # functions and variables
    _ZT[HISVW]N5stile*;                                                         # types, vtables and thread-locals
    _ZZN5stile*; _ZZNK5stile*; _ZGVN5stile*; _ZGVZN5stile*; _ZGVZNK5stile*;     # local statics, and guards
};
]])
target_link_options(stile PRIVATE LINKER:--version-script=${exports})
set_target_properties(stile PROPERTIES LINK_DEPENDS ${exports})

# A wheel cannot hold the link that this needs.
if(NOT SKBUILD)
  set_target_properties(stile PROPERTIES SOVERSION 1)
endif()
