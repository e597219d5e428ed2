restride_add_layer(kernels USES tensor SOURCES
  accumulate.cc
  arithmetic.cc
  bins.cc
  blur.cc
  colour.cc
  convert.cc
  copier.cc
  element_kernels.cc
  fixed_blend.cc
  float_kernels.cc
  hue.cc
  noise.cc
  offsets.cc
  real_blend.cc
  resampler.cc
  sharpen.cc
  shuffle.cc
  staged_tiles.cc
  statistic.cc
  tables.cc
  traversal.cc
  vector_kernels.cc
  warp.cc
  wide_kernels.cc)
target_link_libraries(restride_kernels PRIVATE hwy::hwy)

# A fused multiply-add rounds differently, and only some CPUs have one.
target_compile_options(restride_kernels PRIVATE -ffp-contract=off)

# Highway includes each of these from itself.
set_source_files_properties(accumulate.cc arithmetic.cc blur.cc colour.cc fixed_blend.cc float_kernels.cc hue.cc noise.cc
  offsets.cc real_blend.cc sharpen.cc tables.cc vector_kernels.cc warp.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Either would keep the compiler from vectorising, and neither changes a result.
set_source_files_properties(arithmetic.cc PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

# Of AVX-512, only the set with VBMI: earlier CPUs slow down for it, and later sets add nothing that
# is used here. SSSE3 serves all CPUs before AVX2. Scalable vectors would add only code that the
# tests seldom reach. A better target has a lower bit, so these masks also cover those that newer
# versions of Highway name.
set(later_x86 "(HWY_AVX3_DL-1)")
set(later_arm "((HWY_NEON-1)&~((2LL<<HWY_HIGHEST_TARGET_BIT_X86)-1))")
target_compile_definitions(restride_kernels_headers INTERFACE
  HWY_COMPILE_ALL_ATTAINABLE HWY_WANT_AVX3_DL HWY_DISABLED_TARGETS=RESTRIDE_UNUSED_TARGETS
  "RESTRIDE_UNUSED_TARGETS=(HWY_SSE4|HWY_AVX3|${later_x86}|${later_arm}|HWY_RVV)")
