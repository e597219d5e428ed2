# A program of its own. The library shares only protocol.h with it.
set(directory ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${directory})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${directory}/hdf5 SYMBOLIC)
add_library(restride_hdf5_headers INTERFACE)
target_include_directories(restride_hdf5_headers INTERFACE ${directory})
if(NOT RESTRIDE_HDF5)
  return()
endif()

# The static library, because the shared one loads libcurl and the 30 libraries that it needs.
find_path(RESTRIDE_HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(RESTRIDE_HDF5_LIBRARY NAMES libhdf5_serial.a libhdf5.a REQUIRED)
find_library(RESTRIDE_SZIP_LIBRARY sz REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(restride-hdf5 channel.cc describe.cc driver.cc main.cc netcdf.cc)
target_include_directories(restride-hdf5 SYSTEM PRIVATE ${RESTRIDE_HDF5_INCLUDE_DIR})
# Later versions keep this interface, under the names that it had.
target_compile_definitions(restride-hdf5 PRIVATE H5_USE_110_API)
target_link_libraries(restride-hdf5 PRIVATE restride_hdf5_headers
  ${RESTRIDE_HDF5_LIBRARY} ${RESTRIDE_SZIP_LIBRARY}
  ZLIB::ZLIB nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# No sanitizer can live with the limits that the program sets itself.
target_compile_options(restride-hdf5 PRIVATE -fno-sanitize=all)
target_link_options(restride-hdf5 PRIVATE -fno-sanitize=all)
