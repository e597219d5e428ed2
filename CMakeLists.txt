cmake_minimum_required(VERSION 3.25)
include(cmake/version.cmake)
project(restride VERSION ${restride_release} LANGUAGES CXX
  DESCRIPTION "Decodes, augments, slices and reduces tensors, over gRPC or in process")

option(RESTRIDE_BUILD_SERVICE "Build the server, the client and the command line, which need gRPC"
  ${PROJECT_IS_TOP_LEVEL})
option(RESTRIDE_CODECS "Read pictures and compressed arrays, which needs their libraries"
  ${PROJECT_IS_TOP_LEVEL})
option(RESTRIDE_HDF5 "Build restride-hdf5, which reads HDF5 and needs libhdf5" ${RESTRIDE_CODECS})
option(RESTRIDE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
set(RESTRIDE_SANITIZERS "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  # GCC 12 sees overlap in ordinary string concatenation.
  add_compile_options(-Wall -Wextra -Wshadow $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
endif()
# Much of a file's time goes to headers and their templates, so each target is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(RESTRIDE_SANITIZERS)
  add_compile_options(-fsanitize=${RESTRIDE_SANITIZERS} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${RESTRIDE_SANITIZERS})
endif()

# For code that no tensor's bytes pass through in bulk. It compiles a third sooner.
function(restride_optimise_for_size target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
endfunction()

find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)
if(RESTRIDE_CODECS)
  find_package(GIF REQUIRED)
  find_package(JPEG REQUIRED)
  find_package(PNG REQUIRED)
  find_package(ZLIB REQUIRED)
  find_package(PkgConfig REQUIRED)
  set(compressors blosc libdeflate libisal liblz4 libwebp libzip libzstd)
  pkg_check_modules(restride_compressors REQUIRED IMPORTED_TARGET GLOBAL ${compressors})
endif()
add_subdirectory(lib)

if(RESTRIDE_BUILD_SERVICE)
  # Only Protobuf's own package knows that it needs Abseil, but Debian 12 does not ship one.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    find_package(Protobuf REQUIRED)
  endif()
  find_package(gRPC CONFIG REQUIRED)
  find_package(CLI11 CONFIG REQUIRED)
  include(proto/generate.cmake)
  add_subdirectory(lib/wire)
  add_subdirectory(lib/recipes)
  add_subdirectory(client/cli) # early, because Ninja starts in this order and it takes longest
  add_subdirectory(lib/s3)
  add_subdirectory(server)
  add_subdirectory(client/cpp)
endif()

include(cmake/install.cmake)

if(RESTRIDE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
