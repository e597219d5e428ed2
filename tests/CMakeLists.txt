if(RESTRIDE_BUILD_SERVICE)
  # Python stubs as any user would make them, for the end-to-end tests.
  file(GLOB contract ${PROJECT_SOURCE_DIR}/proto/restride/v1/*.proto)
  set(stubs ${PROJECT_BINARY_DIR}/stubs)
  file(MAKE_DIRECTORY ${stubs})
  add_custom_command(OUTPUT ${stubs}/restride/v1/service_pb2.py DEPENDS ${contract} VERBATIM
    COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/proto --python_out=${stubs}
      --grpc_out=${stubs} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${contract})
  add_custom_target(python_stubs DEPENDS ${stubs}/restride/v1/service_pb2.py)
endif()
