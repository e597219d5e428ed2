add_library(restride_client
  batch_message.cc channels.cc client.cc connection.cc exchange.cc recipe_json.cc replicas.cc
  requests.cc transfer.cc)
add_library(restride::client ALIAS restride_client)
target_include_directories(restride_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(restride_client
  PUBLIC restride absl::time
  PRIVATE restride_wire $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
