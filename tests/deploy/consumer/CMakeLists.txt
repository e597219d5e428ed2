# A project that uses restride: installed, or fetched if RESTRIDE_GIT_URL is set.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(RESTRIDE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(restride GIT_REPOSITORY ${RESTRIDE_GIT_URL} GIT_TAG ${RESTRIDE_GIT_TAG})
  FetchContent_MakeAvailable(restride)
else()
  find_package(restride 0.1 REQUIRED ${RESTRIDE_COMPONENTS})
endif()

add_executable(in_process in_process.cc)
target_link_libraries(in_process PRIVATE restride::restride)

if(TARGET restride::client)
  add_executable(remote remote.cc)
  target_link_libraries(remote PRIVATE restride::client)
endif()
