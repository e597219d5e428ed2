restride_add_layer(exec USES plan storage SOURCES
  block_node.cc
  box_reader.cc
  cuboids.cc
  excerpt.cc
  fetch.cc
  join_node.cc
  kept_node.cc
  loader.cc
  node.cc
  piece_copier.cc
  resample_pass.cc
  round.cc
  run_box.cc
  scheduler.cc
  stage_input.cc
  strided_pass.cc
  upload_window.cc)
