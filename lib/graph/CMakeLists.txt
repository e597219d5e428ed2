restride_add_layer(graph USES ops SOURCES
  graph.cc
  pipeline.cc
  plan.cc
  route.cc)
