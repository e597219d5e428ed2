find_package(GTest CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)

function(restride_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} restride_internal hwy::hwy GTest::gmock_main)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-Og>) # compiles in half the time
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES LABELS ${name} TIMEOUT 300)
  add_dependencies(unit_tests ${name})
endfunction()

restride_add_test(lib_test SOURCES
  lib/arithmetic_test.cc lib/cast_test.cc lib/chain_test.cc lib/copier_test.cc lib/headers_test.cc lib/model.cc
  lib/plan_test.cc lib/recognizer_test.cc lib/shape_test.cc)

restride_add_test(pixels_test SOURCES
  lib/colour_test.cc lib/erase_test.cc lib/resampler_test.cc lib/warp_test.cc)
if(RESTRIDE_CODECS)
  target_sources(pixels_test PRIVATE lib/picture_test.cc)
  target_link_libraries(pixels_test PRIVATE JPEG::JPEG)
endif()

# Everything that threads share. It has no gRPC in it, so it also runs under TSan.
restride_add_test(threads_test SOURCES
  lib/chunked_array_test.cc lib/file_set_test.cc lib/reduce_test.cc lib/threads_test.cc lib/waiter_test.cc)

if(NOT RESTRIDE_BUILD_SERVICE)
  return()
endif()

target_sources(threads_test PRIVATE
  server/account_test.cc server/admission_test.cc server/lingering_test.cc
  server/log_writer_test.cc server/message_guard_test.cc server/reservation_test.cc
  server/shares_test.cc)
target_sources(threads_test PRIVATE lib/bucket_listing_test.cc lib/bucket_storage_test.cc)
target_link_libraries(threads_test PRIVATE restride_s3 restride_server_core)

find_package(ZLIB REQUIRED)
restride_add_test(service_test
  SOURCES client/batch_test.cc client/client_test.cc
    fuzz/replay_test.cc fuzz/targets.cc server/settings_test.cc
    fuzz/picture.cc fuzz/volumes.cc server/user_timeout_test.cc
  LIBRARIES restride_client restride_server ZLIB::ZLIB)
target_compile_definitions(service_test PRIVATE SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")

restride_add_test(bucket_settings_test SOURCES lib/bucket_settings_test.cc LIBRARIES restride_s3)

# It links only with Clang; see ./dev fuzz.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/main.cc fuzz/picture.cc fuzz/targets.cc fuzz/volumes.cc)
target_include_directories(fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzzer PRIVATE restride_codecs_headers restride_recipes ZLIB::ZLIB)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# tests/deploy builds these against an installed restride. This target is for clang-tidy.
add_library(consumer OBJECT EXCLUDE_FROM_ALL deploy/consumer/in_process.cc deploy/consumer/remote.cc)
target_link_libraries(consumer PRIVATE restride::client)
set_target_properties(consumer PROPERTIES UNITY_BUILD OFF)

# tests/e2e builds these itself, and preloads them. These targets too are for clang-tidy.
add_library(slow_storage OBJECT EXCLUDE_FROM_ALL support/slow_storage.cc)
add_library(simd_targets OBJECT EXCLUDE_FROM_ALL support/simd_targets.cc)

add_executable(test-caller support/caller.cc)
target_link_libraries(test-caller PRIVATE restride::client)

# Python stubs as any user would make them, for the end-to-end tests.
file(GLOB contract ${PROJECT_SOURCE_DIR}/proto/restride/v1/*.proto)
set(stubs ${PROJECT_BINARY_DIR}/stubs)
file(MAKE_DIRECTORY ${stubs})
add_custom_command(OUTPUT ${stubs}/restride/v1/service_pb2.py DEPENDS ${contract} VERBATIM
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/proto --python_out=${stubs}
    --grpc_out=${stubs} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${contract})
add_custom_target(python_stubs DEPENDS ${stubs}/restride/v1/service_pb2.py)

add_subdirectory(bench)
