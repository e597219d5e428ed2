add_library(restride_bench MODULE EXCLUDE_FROM_ALL native.cc)
restride_add_protos(restride_bench ${CMAKE_CURRENT_SOURCE_DIR} echo.proto)
add_custom_command(OUTPUT generated/echo.grpc.pb.cc generated/echo.grpc.pb.h DEPENDS echo.proto
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=generated
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> echo.proto)
target_sources(restride_bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated/echo.grpc.pb.cc)
set_target_properties(restride_bench PROPERTIES UNITY_BUILD OFF)
target_link_libraries(restride_bench PRIVATE restride_client restride_wire)
add_custom_target(echo_sources DEPENDS generated/echo.grpc.pb.h)
add_dependencies(generated_sources echo_sources)
add_dependencies(restride_bench echo_sources)
