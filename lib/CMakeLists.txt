find_package(hwy CONFIG REQUIRED)

add_library(restride)
add_library(restride::restride ALIAS restride)
target_compile_features(restride PUBLIC cxx_std_20)
target_include_directories(restride PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set(public_libraries absl::function_ref absl::span absl::status absl::statusor)
set(private_libraries absl::any_invocable absl::cord absl::flat_hash_map absl::flat_hash_set absl::hash absl::inlined_vector absl::int128
  absl::str_format absl::strings absl::time Threads::Threads)
target_link_libraries(restride PUBLIC ${public_libraries} PRIVATE ${private_libraries} hwy::hwy)

# Compiles this folder into the library. restride_NAME_headers is the only way to the folder's
# headers, through a link in a directory of its own, so an include that points at a layer outside
# USES does not compile.
function(restride_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;SOURCES")
  set(directory ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${directory}/${name} SYMBOLIC)
  list(TRANSFORM arg_USES REPLACE "(.+)" "restride_\\1_headers")
  add_library(restride_${name}_headers INTERFACE)
  target_include_directories(restride_${name}_headers
    INTERFACE ${directory} ${PROJECT_SOURCE_DIR}/lib/include)
  target_link_libraries(restride_${name}_headers
    INTERFACE ${arg_USES} ${public_libraries} ${private_libraries})

  add_library(restride_${name} OBJECT ${arg_SOURCES})
  target_link_libraries(restride_${name} PRIVATE restride_${name}_headers)
  # A short loop that straddles a fetch block can run at half speed, and a fused multiply-add
  # would give other bits on CPUs that have one.
  target_compile_options(restride_${name} PRIVATE -falign-loops=32 -ffp-contract=off)
  target_sources(restride PRIVATE $<TARGET_OBJECTS:restride_${name}>)
endfunction()

foreach(layer base tensor layouts kernels codecs hdf5 storage plan exec ops formats graph)
  add_subdirectory(${layer})
endforeach()

if(RESTRIDE_HDF5)
  add_dependencies(restride restride-hdf5)
endif()

# For the programs and tests, which stand above every layer.
add_library(restride_internal INTERFACE)
target_link_libraries(restride_internal
  INTERFACE restride restride_graph_headers restride_formats_headers)
