if(NOT RESTRIDE_CODECS)
  restride_add_layer(codecs USES tensor SOURCES
    chunk_codec.cc filters.cc hdf5_filters.cc picture_format.cc without_codecs.cc)
  return()
endif()

restride_add_layer(codecs USES tensor SOURCES
  bmp_decoder.cc
  chunk_codec.cc
  compressors.cc
  decoding.cc
  filters.cc
  gif_decoder.cc
  hdf5_filters.cc
  inflater.cc
  jpeg_decoder.cc
  jpeg_header.cc
  orientation.cc
  picture.cc
  picture_format.cc
  png_chunks.cc
  png_decoder.cc
  png_metadata.cc
  png_writer.cc
  samples.cc
  webp_codes.cc
  webp_decoder.cc
  zip_directory.cc)
set(libraries GIF::GIF JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::restride_compressors)
target_link_libraries(restride_codecs PRIVATE ${libraries})
target_link_libraries(restride PRIVATE ${libraries})

# Never built. It gives the linter the command for a file that only the other kind of build has.
add_library(restride_without_codecs OBJECT EXCLUDE_FROM_ALL without_codecs.cc)
target_link_libraries(restride_without_codecs PRIVATE restride_codecs_headers)
