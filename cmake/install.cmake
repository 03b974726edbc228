include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stile_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS stile stile_headers stile_cli EXPORT stile INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)

# Every dependency is private, so the exported targets are the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stile)
if(SKBUILD)
  # find_package looks here if it is given either site-packages or the package's own folder.
  set(package_folder stile/cmake)
endif()
install(EXPORT stile NAMESPACE stile:: FILE stile-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(stile-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/stile-config-version.cmake DESTINATION ${package_folder})
