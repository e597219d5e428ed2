restride_add_layer(base SOURCES
  buffer.cc
  errors.cc
  portable_math.cc
  resource_limits.cc
  stop_token.cc
  thread_pool.cc
  units.cc
  utf8.cc)
