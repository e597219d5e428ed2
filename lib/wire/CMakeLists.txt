find_package(OpenSSL REQUIRED)

add_library(restride_wire convert.cc credentials.cc frames.cc operations.cc scan.cc stored.cc)
target_compile_options(restride_wire PRIVATE -Werror=switch)
restride_add_protos(restride_wire ${PROJECT_SOURCE_DIR}/proto
  restride/v1/batch.proto
  restride/v1/format.proto
  restride/v1/operations.proto
  restride/v1/recipe.proto
  restride/v1/service.proto
  restride/v1/tensor.proto)
target_include_directories(restride_wire PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
target_link_libraries(restride_wire
  PUBLIC restride gRPC::grpc++ protobuf::libprotobuf $<BUILD_INTERFACE:restride_internal>
  PRIVATE OpenSSL::Crypto)
