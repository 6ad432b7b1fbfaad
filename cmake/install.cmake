# What `cmake --install` gives: the libraries, the headers, the program, and the files by which
# pkg-config and CMake find them. The folder can be moved afterwards.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/anyrnn)

install(TARGETS anyrnn anyrnn_static EXPORT anyrnn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS anyrnn_cli)
install(DIRECTORY include/anyrnn TYPE INCLUDE)

# This header has a folder of its own, so that it never hides the real MIOpen's.
set(miopen_headers ${CMAKE_INSTALL_INCLUDEDIR}/anyrnn_miopen)
install(TARGETS anyrnn_miopen EXPORT anyrnn INCLUDES DESTINATION ${miopen_headers})
install(DIRECTORY adapters/miopen/include/miopen DESTINATION ${miopen_headers})

install(EXPORT anyrnn NAMESPACE anyrnn:: FILE anyrnn-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(anyrnn-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/anyrnn-config.cmake ${PROJECT_BINARY_DIR}/anyrnn-config-version.cmake
  DESTINATION ${package_folder})

set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH path_to_headers ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_libraries m ${CMAKE_DL_LIBS})
get_target_property(static_links anyrnn_static LINK_LIBRARIES)
if(CJSON_LIBRARY IN_LIST static_links)
  list(APPEND private_libraries cjson)
endif()
list(JOIN private_libraries " -l" private_libraries)
configure_file(cmake/anyrnn.pc.in anyrnn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/anyrnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
