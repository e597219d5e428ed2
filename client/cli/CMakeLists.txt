# `restride completion` prints these, for installations that have only the program.
foreach(shell bash zsh fish)
  file(READ completions/restride.${shell} ${shell}_script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completions/restride.${shell})
endforeach()
configure_file(completions/completion_scripts.h.in completion_scripts.h @ONLY)

add_executable(restride-cli
  completion.cc flags.cc help_flags.cc main.cc query_flags.cc tensor_flags.cc typos.cc words.cc
  arguments.cc backend.cc bad_samples.cc contact_sheet.cc elements.cc excerpt.cc float_digits.cc
  index_operations.cc inputs.cc integer_array.cc local_files.cc number_text.cc operation_flags.cc
  operation_parts.cc output_file.cc output_stream.cc overwriting.cc piped_inputs.cc printing.cc
  progress.cc queries.cc recipe_file.cc reduce_operations.cc resize_operations.cc result_writer.cc
  scratch_file.cc show.cc streams.cc summary.cc tls_hint.cc transform.cc)
restride_optimise_for_size(restride-cli)
set_target_properties(restride-cli PROPERTIES OUTPUT_NAME restride)
target_include_directories(restride-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(restride-cli
  PRIVATE restride_client restride_server CLI11::CLI11 nlohmann_json::nlohmann_json)
if(gRPC_VERSION VERSION_LESS 1.65)
  target_compile_definitions(restride-cli PRIVATE RESTRIDE_GRPC_HAS_LOG_FUNCTION)
endif()
