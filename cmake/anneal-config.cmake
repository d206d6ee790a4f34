# find_package(anneal) gives anneal::anneal, the shared library. With COMPONENTS static it also gives anneal::static,
# which needs pkg-config and the development files of jansson, utf8proc and PCRE2.
include(${CMAKE_CURRENT_LIST_DIR}/anneal-shared.cmake)
if("static" IN_LIST anneal_FIND_COMPONENTS)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(PkgConfig)
  pkg_check_modules(ANNEAL_CORE REQUIRED IMPORTED_TARGET jansson libutf8proc libpcre2-8)
  include(${CMAKE_CURRENT_LIST_DIR}/anneal-static.cmake)
endif()
