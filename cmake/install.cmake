# What `cmake --install` copies. The component `runtime` runs the programs, and `development` adds
# what it takes to link against the libraries.
option(RESTRIDE_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
if(NOT RESTRIDE_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/restride)
get_target_property(library_type restride TYPE)

# Installs libraries, with a file of imported targets that restride-config.cmake loads as `part`.
function(restride_install_libraries part headers)
  # Before 1.0, a minor release may change the ABI.
  set_target_properties(${ARGN} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  install(TARGETS ${ARGN} EXPORT restride-${part}
    ARCHIVE COMPONENT development
    LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${headers}/restride TYPE INCLUDE COMPONENT development)
  install(EXPORT restride-${part} NAMESPACE restride:: DESTINATION ${package_dir}
    FILE ${part}-targets.cmake COMPONENT development)
endfunction()

restride_install_libraries(kernels lib/include restride)

if(RESTRIDE_BUILD_SERVICE)
  set_target_properties(restride_client PROPERTIES EXPORT_NAME client)
  restride_install_libraries(client client/cpp/include restride_client restride_wire)
  install(TARGETS restride-server restride-cli COMPONENT runtime)
  if(RESTRIDE_HDF5)
    install(TARGETS restride-hdf5 COMPONENT runtime)
  endif()
  install(DIRECTORY proto/restride DESTINATION ${CMAKE_INSTALL_DATADIR}/restride/proto
    COMPONENT runtime FILES_MATCHING PATTERN *.proto)
  install(FILES client/cli/completions/restride.bash RENAME restride
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT runtime)

  if(library_type STREQUAL SHARED_LIBRARY)
    # Relative paths, so that the installed tree works wherever it is moved.
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_property(TARGET restride-server restride-cli
      APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
    set_property(TARGET restride_client restride_wire APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  endif()
endif()

install(FILES LICENSE TYPE DOC RENAME copyright COMPONENT runtime)

configure_file(cmake/restride-config.cmake.in restride-config.cmake @ONLY)
# A program that was written for an earlier release still compiles.
write_basic_package_version_file(restride-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/restride-config.cmake ${PROJECT_BINARY_DIR}/restride-config-version.cmake
  DESTINATION ${package_dir} COMPONENT development)

if(PROJECT_IS_TOP_LEVEL AND RESTRIDE_BUILD_SERVICE)
  include(cmake/debian.cmake)
endif()
