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
if(NOT CMAKE_BUILD_TYPE)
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
include_directories(include src)
enable_testing()

include(cmake/Kernels.cmake)
if(ANNEAL_KERNELS_ONLY)
  return()
endif()
if(ANNEAL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link) # after the kernels, whose loops would teach it nothing
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET jansson libutf8proc)
set(library_dependencies PkgConfig::CORE Threads::Threads m ${CMAKE_DL_LIBS})
if(APPLE)
  set(program_dependencies curl edit z) # part of the system
else()
  pkg_check_modules(CLI REQUIRED IMPORTED_TARGET libcurl libedit libcrypto zlib)
  set(program_dependencies PkgConfig::CLI)
endif()
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd hiredis)
list(APPEND program_dependencies PkgConfig::HTTP)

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

# ---- Programs ----

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/hub/*.c src/telemetry/*.c src/service/*.c src/server/*.c src/cli/*.c)
list(FILTER command_sources EXCLUDE REGEX "/src/cli/main\\.c$")
include(cmake/Embed.cmake)
embed(command_sources an_openapi_files src/server/openapi/*.json)
embed(command_sources an_redis_scripts src/service/scripts/*.lua)
embed(command_sources an_console_files src/server/console/*.*)
add_library(anneal_commands STATIC ${command_sources})
target_link_libraries(anneal_commands PUBLIC anneal_static ${program_dependencies})
add_executable(anneal src/cli/main.c)
target_link_libraries(anneal PRIVATE anneal_commands)
add_custom_target(product DEPENDS anneal anneal_static anneal_shared)

if(ANNEAL_MLX_ROOT)
  include(cmake/Mlx.cmake)
endif()

# FOLDER/NAME.c becomes the target FOLDER_NAME and the program FOLDER/NAME in the build folder.
foreach(folder examples bench)
  add_custom_target(${folder}_programs)
  file(GLOB mains CONFIGURE_DEPENDS ${folder}/*.c)
  foreach(main ${mains})
    get_filename_component(name ${main} NAME_WE)
    add_executable(${folder}_${name} ${main})
    set_target_properties(${folder}_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder})
    target_link_libraries(${folder}_${name} PRIVATE anneal_static)
    add_dependencies(${folder}_programs ${folder}_${name})
  endforeach()
endforeach()

pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  include(cmake/Tests.cmake)
endif()

# ---- Installation ----

configure_file(cmake/anneal.pc.in anneal.pc @ONLY)
install(TARGETS anneal DESTINATION bin)
install(TARGETS anneal_static anneal_shared DESTINATION lib)
install(FILES include/anneal.h DESTINATION include)
install(FILES ${CMAKE_BINARY_DIR}/anneal.pc DESTINATION lib/pkgconfig)
