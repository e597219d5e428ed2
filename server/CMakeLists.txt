find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)

# The parts that need no gRPC, which is what lets their threads be tested under TSan.
add_library(restride_server_core STATIC
  admission/admission.cc admission/reservation.cc admission/shares.cc admission/watchdog.cc
  periodic.cc routed_storage.cc secret_files.cc
  telemetry/account.cc telemetry/log_writer.cc telemetry/metered_storage.cc
  transport/connections.cc transport/lingering.cc transport/listener.cc transport/message_guard.cc)
target_include_directories(restride_server_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(restride_server_core PUBLIC restride_internal)

add_library(restride_server STATIC
  methods/job.cc methods/list_method.cc methods/query_methods.cc methods/reflection.cc
  methods/sources.cc methods/tensor_methods.cc methods/upload.cc
  rpc/call.cc rpc/endless_calls.cc rpc/service.cc rpc/tokens.cc
  reloader.cc server.cc storages.cc
  telemetry/log.cc telemetry/metrics.cc telemetry/metrics_page.cc
  transport/identity.cc transport/tls.cc)
restride_add_protos(restride_server ${CMAKE_CURRENT_SOURCE_DIR}/proto
  grpc/health/v1/health.proto restride/internal/reflection.proto)
target_compile_definitions(restride_server PUBLIC RESTRIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(restride_server
  PUBLIC restride_recipes restride_s3 restride_server_core restride_wire
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::SSL PkgConfig::microhttpd prometheus-cpp::core)
add_library(restride_arc4random OBJECT EXCLUDE_FROM_ALL arc4random.cc)
if(EXPAT_LIBRARY MATCHES "\\.a$")
  target_sources(restride_server INTERFACE $<TARGET_OBJECTS:restride_arc4random>)
endif()

add_executable(restride-server telemetry/library_logs.cc main.cc transport/socket_hooks.cc)
restride_optimise_for_size(restride-server)
target_link_libraries(restride-server PRIVATE restride_server CLI11::CLI11
  $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_globals>
  $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)
if(gRPC_VERSION VERSION_LESS 1.65)
  target_compile_definitions(restride-server PRIVATE RESTRIDE_GRPC_HAS_LOG_FUNCTION)
endif()
