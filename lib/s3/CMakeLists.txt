find_package(CURL 7.87 REQUIRED)
find_package(EXPAT REQUIRED)
find_package(OpenSSL REQUIRED)

# Only the server links it, so the library needs none of those three.
add_library(restride_s3 STATIC
  bucket.cc
  bucket_storage.cc
  credential_process.cc
  credential_services.cc
  credential_sources.cc
  credentials.cc
  dispatcher.cc
  http.cc
  keys.cc
  listing.cc
  profile.cc
  refusal.cc
  session.cc
  settings.cc
  signature.cc
  transfer.cc
  xml.cc)
restride_optimise_for_size(restride_s3)
target_include_directories(restride_s3 PUBLIC ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(restride_s3
  PUBLIC restride restride_storage_headers
  PRIVATE CURL::libcurl EXPAT::EXPAT nlohmann_json::nlohmann_json OpenSSL::Crypto)
