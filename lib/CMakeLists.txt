find_package(hwy CONFIG REQUIRED)

add_library(restride
  files/file.cc
  files/npy.cc
  files/safetensors.cc
  files/tensor_file.cc
  format/format_table.cc
  format/inference.cc
  format/layout.cc
  kernels/convert.cc
  kernels/copier.cc
  kernels/element_kernels.cc
  kernels/float_kernels.cc
  kernels/shuffle.cc
  kernels/traversal.cc
  kernels/vector_kernels.cc
  ops/broadcast.cc
  ops/cast.cc
  ops/compile.cc
  ops/convert_format.cc
  ops/expand_dims.cc
  ops/index_expression.cc
  ops/normalize.cc
  ops/pad.cc
  ops/plan.cc
  ops/reshape.cc
  ops/reverse.cc
  ops/reverse_sequence.cc
  ops/scalar.cc
  ops/slice.cc
  ops/squeeze.cc
  ops/swap_axes.cc
  ops/transpose.cc
  ops/view.cc
  plan/builder.cc
  plan/describe.cc
  plan/executor.cc
  plan/gather.cc
  plan/piece.cc
  plan/read_piece.cc
  plan/remap.cc
  plan/run_piece.cc
  plan/thread_pool.cc
  tensor/buffer.cc
  tensor/dtype.cc
  tensor/errors.cc
  tensor/promotion.cc
  tensor/shape.cc)
add_library(restride::restride ALIAS restride)
target_compile_features(restride PUBLIC cxx_std_20)
target_include_directories(restride
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE .)
target_link_libraries(restride
  PUBLIC absl::function_ref absl::span absl::status absl::statusor
  PRIVATE absl::cord absl::inlined_vector absl::int128 absl::str_format absl::strings hwy::hwy
    Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Highway includes each of these from itself.
set_source_files_properties(kernels/float_kernels.cc kernels/vector_kernels.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The kernels are bound by memory and work in 128 or 256 bits, so wider and scalable instruction
# sets would add only code that the tests seldom reach.
set(RESTRIDE_HWY_DEFINITIONS HWY_COMPILE_ALL_ATTAINABLE
  "HWY_DISABLED_TARGETS=(HWY_AVX3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_compile_definitions(restride PRIVATE ${RESTRIDE_HWY_DEFINITIONS})
# A short loop that straddles a fetch block can run at half speed.
target_compile_options(restride PRIVATE -falign-loops=32)

# For the project's own code: the headers that are not installed.
add_library(restride_internal INTERFACE)
target_include_directories(restride_internal INTERFACE .)
target_compile_definitions(restride_internal INTERFACE ${RESTRIDE_HWY_DEFINITIONS})
target_link_libraries(restride_internal INTERFACE restride absl::str_format absl::strings)
