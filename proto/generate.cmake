# All that a tool needs before it can parse the project.
add_custom_target(generated_sources)

# Adds to `target` the C++ classes of the given .proto files, whose names are relative to `root`.
function(restride_add_protos target root)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  foreach(name IN LISTS ARGN)
    string(REGEX REPLACE "proto$" "pb" stem ${generated}/${name})
    list(APPEND outputs ${stem}.cc ${stem}.h)
    list(APPEND inputs ${root}/${name})
  endforeach()
  add_custom_command(OUTPUT ${outputs} DEPENDS ${inputs} VERBATIM
    COMMAND protobuf::protoc --proto_path=${root} --cpp_out=${generated} ${inputs})
  add_custom_target(${target}_sources DEPENDS ${outputs})
  add_dependencies(generated_sources ${target}_sources)
  add_dependencies(${target} ${target}_sources)
  set_source_files_properties(${outputs} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${outputs})
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endfunction()
