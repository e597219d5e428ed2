# `cpack` makes a Debian package of each install component.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_CONTACT "The restride maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Whatever the umask of the build, users must be able to enter the directories.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME restride)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION science)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The server, the command line and the .proto files.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS ca-certificates) # to verify a bucket's store

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME librestride-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
  "The kernel library and the C++ client, with their headers and a CMake package.")
# gRPC's CMake package fails to load unless its code generators are installed.
string(JOIN ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "restride (= ${PROJECT_VERSION})"
  libabsl-dev libblosc-dev libdeflate-dev libgif-dev libgrpc++-dev libhwy-dev libisal-dev
  libjpeg62-turbo-dev liblz4-dev libpng-dev libprotobuf-dev libssl-dev libwebp-dev libzip-dev
  libzstd-dev pkg-config protobuf-compiler-grpc)

# No dependency brings the licences of what is compiled in.
foreach(package libcli11-dev libhdf5-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright TYPE DOC RENAME copyright.${package}
    COMPONENT runtime OPTIONAL)
endforeach()

include(CPack)
