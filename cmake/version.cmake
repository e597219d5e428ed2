# Sets restride_release. The version is written in the Python package, which has to know it when it
# is used apart from this tree. A file named VERSION at the top would hide the header <version>
# where names ignore case.
cmake_path(SET version_file NORMALIZE
  ${CMAKE_CURRENT_LIST_DIR}/../client/python/src/restride/_version.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_file})
file(STRINGS ${version_file} version_line REGEX "^__version__")
if(NOT version_line MATCHES "^__version__ = \"([0-9]+\\.[0-9]+\\.[0-9]+)\"$")
  message(FATAL_ERROR "${version_file} needs one line of the form __version__ = \"1.2.3\"")
endif()
set(restride_release ${CMAKE_MATCH_1})
