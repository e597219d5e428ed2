restride_add_layer(storage USES base SOURCES
  data_root.cc
  file.cc
  folder.cc
  header_cache.cc
  lookup.cc
  pace.cc
  source_file.cc
  storage.cc
  waiter.cc)
target_link_libraries(restride_storage PRIVATE nlohmann_json::nlohmann_json)
