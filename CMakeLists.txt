cmake_minimum_required(VERSION 3.18)
file(STRINGS include/anneal.h version REGEX "^#define ANNEAL_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(anneal VERSION ${version} LANGUAGES C)

option(ANNEAL_WERROR "Treat warnings as errors" OFF)
option(ANNEAL_ANE "Include the Neural Engine backend, which calls private interfaces" ON)
set(ANNEAL_MLX_ROOT "" CACHE PATH "The folder of MLX's Python package, to build the plug-in against")
option(ANNEAL_KERNELS_ONLY "Build only the kernels and their test" OFF)
option(ANNEAL_AVX512 "Include the AVX-512 kernels, which take long to compile" ON)
option(ANNEAL_FUZZ "Build the fuzzer, with clang" OFF)
set(ANNEAL_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize spells them")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(COMPARE EQUAL ${CMAKE_SOURCE_DIR} ${PROJECT_SOURCE_DIR} is_top_level)
if(NOT is_top_level)
  add_compile_options(-O3) # even in an app's debug build, where the kernels would otherwise be too slow to use
elseif(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# There is no -march: one binary holds every instruction set and chooses at run time. The compiler may not fuse a
# multiply and an add on its own, since results would then depend on how a loop was compiled.
file(STRINGS cmake/flags.txt flags)
add_compile_options(${flags})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/flags.txt include/anneal.h)
set(CMAKE_C_FLAGS_RELEASE -O3)
if(ANNEAL_WERROR)
  add_compile_options(-Werror)
endif()
if(ANNEAL_SANITIZE)
  # Instrumenting the unrolled kernels at -O3 takes minutes.
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${ANNEAL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(CMAKE_C_COMPILER_ID MATCHES "Clang")
    add_compile_options(-fno-sanitize=pointer-overflow) # which objects to the end of an empty list, NULL + 0
  endif()
  add_compile_definitions(AN_SANITIZED)
  add_link_options(-fsanitize=${ANNEAL_SANITIZE})
endif()
if(is_top_level AND (ANNEAL_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug))
  add_compile_definitions(AN_DEBUG) # checks the contracts of src/base/assert.h
endif()
include_directories(include src)
if(is_top_level)
  enable_testing()
endif()

include(cmake/Kernels.cmake)
if(ANNEAL_KERNELS_ONLY)
  return()
endif()
if(ANNEAL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link) # after the kernels, whose loops would teach it nothing
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(ANNEAL_CORE REQUIRED IMPORTED_TARGET jansson libutf8proc libpcre2-8)
set(library_dependencies PkgConfig::ANNEAL_CORE Threads::Threads m ${CMAKE_DL_LIBS})

# ---- libanneal, static and shared, from one set of objects ----

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS
  src/base/*.c src/ir/*.c src/mil/*.c src/backend/*.c src/text/*.c src/model/*.c src/engine/*.c src/api/*.c)
if(NOT ANNEAL_ANE)
  list(FILTER library_sources EXCLUDE REGEX "/src/backend/ane/")
  add_compile_definitions(ANNEAL_NO_ANE)
endif()
add_library(anneal_objects OBJECT ${library_sources})
target_link_libraries(anneal_objects PRIVATE ${library_dependencies})

add_library(anneal_static STATIC $<TARGET_OBJECTS:anneal_objects> $<TARGET_OBJECTS:anneal_kernels>)
target_link_libraries(anneal_static PUBLIC ${library_dependencies})
add_library(anneal_shared SHARED $<TARGET_OBJECTS:anneal_objects> $<TARGET_OBJECTS:anneal_kernels>)
target_link_libraries(anneal_shared PRIVATE ${library_dependencies})
set_target_properties(anneal_static anneal_shared PROPERTIES OUTPUT_NAME anneal)
set_target_properties(anneal_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library anneal_static anneal_shared)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endforeach()
# The same two names as find_package gives.
add_library(anneal::anneal ALIAS anneal_shared)
add_library(anneal::static ALIAS anneal_static)

if(is_top_level)
  include(cmake/Programs.cmake)
  include(cmake/Install.cmake)
endif()
