restride_add_layer(plan USES kernels SOURCES
  element.cc
  piece.cc
  remap.cc
  stage.cc)
